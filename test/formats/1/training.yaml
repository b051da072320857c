format_version: 1
policy: pi05
base: lerobot/pi05_base
fine_tuning: {mode: lora, lora_rank: 16, train_encoder: false}
cameras: [top, wrist]
memory:
  name: kemo
  settings: {slots: 12, grid: 4, heads: 8, keyframe_weight: 8, keyframe_reach_s: 0.1}
detector: {window_s: 1.0, peak_s: 0.667, refractory_s: 0.267, min_visual_change: 0.05}
replan_s: 0.5
chunking_delay_s: 0.3
held_out_share: 0.1
schedule: {steps: 1000, batch_size: 32, micro_batch_size: 8, learning_rate: 2.5e-5, warmup_steps: 100}
