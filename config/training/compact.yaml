# The default training file, and the one behind the shipped models. Copy it to change it.
format_version: 1
policy: compact
memory:
  name: kemo
schedule:
  steps: 8000
  batch_size: 128
  learning_rate: 0.001
