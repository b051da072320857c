# KEMO's recipe (arXiv 2606.23589), which ran on two A100s: `kemo train --config paper`.
# We know it from summaries of the paper. Lines marked "ours" are what those leave open.
format_version: 1
policy: pi05
base: lerobot/pi05_base # chunks of 50 actions
fine_tuning:
  mode: full
  train_encoder: true # ours, as in openpi
memory:
  name: kemo
  settings:
    slots: 8 # the paper sets it for each task, from the number of stages
    grid: 4
    heads: 8 # ours
    keyframe_weight: 8
    keyframe_reach_s: 0.1
detector: {window_s: 1.0, peak_s: 0.667, refractory_s: 0.267, min_visual_change: 0.05} # for Cover Blocks
replan_s: 0.833 # ours
chunking_delay_s: 0 # so chunking is guided
sample_every_s: 0.033
schedule:
  steps: 30000
  batch_size: 32
  learning_rate: 2.5e-5
  final_rate_share: 0.1
  warmup_steps: 1000
