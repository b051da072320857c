# KEMO's loss weighting, with no memory.
format_version: 1
memory:
  name: none
  settings:
    keyframe_weight: 8
