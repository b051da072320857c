# Frames spread over the episode, in a bank like kemo.yaml's.
format_version: 1
memory:
  name: uniform
  settings:
    slots: 32
    grid: 1
