# No memory.
format_version: 1
memory:
  name: none
