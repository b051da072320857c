# What `kemo train --policy smolvla` starts from. A training file need only give what differs.
format_version: 1
policy: smolvla
base: lerobot/smolvla_base
fine_tuning:
  mode: lora
memory:
  name: kemo
  settings: {heads: 8}
replan_s: 0.5
chunking_delay_s: 0.3
schedule:
  steps: 20000
  batch_size: 64
  micro_batch_size: 16
  learning_rate: 1e-4
  final_rate_share: 0.025
  warmup_steps: 1000
  weight_decay: 0
  betas: [0.9, 0.95]
  max_gradient_norm: 10
