# What `kemo train --policy pi05` starts from. A training file need only give what differs.
format_version: 1
policy: pi05
base: lerobot/pi05_base
fine_tuning:
  mode: lora
memory:
  name: kemo
  settings: {heads: 8}
replan_s: 0.5
chunking_delay_s: 0.3
schedule:
  steps: 30000
  batch_size: 32
  micro_batch_size: 8
  learning_rate: 5e-5
  final_rate_share: 0.1
  warmup_steps: 1000
  weight_decay: 0
  betas: [0.9, 0.95]
