# CondenseVLA: the last 8 seconds, in six slots. The schedule suits a --base.
format_version: 1
memory:
  name: condense
schedule:
  steps: 6000
