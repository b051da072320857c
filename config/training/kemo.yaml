# KEMO, with room for every keyframe of the longest simulated task.
format_version: 1
memory:
  name: kemo
  settings:
    slots: 32
    grid: 1  # the compact encoder puts the whole scene in every token
