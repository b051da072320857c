# Our own memory, as it comes.
format_version: 1
memory:
  name: auto
