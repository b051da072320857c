# The default training file. Copy it to change it.
format_version: 1
policy: compact
memory:
  name: auto
schedule:
  steps: 8000
  batch_size: 128
  learning_rate: 0.001
