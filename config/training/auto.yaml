# Our own memory, with as many tokens to a frame as kemo.yaml.
format_version: 1
memory:
  name: auto
  settings:
    grid: 1
