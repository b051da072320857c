# kemo.yaml, with plain addition in place of the gate.
format_version: 1
memory:
  name: kemo
  settings:
    slots: 32
    grid: 1
    gated: false
