# kemo.yaml, with every sample counting alike in the loss.
format_version: 1
memory:
  name: kemo
  settings:
    slots: 32
    grid: 1
    keyframe_weight: 1
