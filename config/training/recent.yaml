# The last 16 seconds, in a bank like kemo.yaml's.
format_version: 1
memory:
  name: recent
  settings:
    slots: 32
    grid: 1
