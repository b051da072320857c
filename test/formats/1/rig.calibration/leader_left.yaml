format_version: 1
port: /dev/serial/by-id/leader
joints:
- joint: joint1
  servo:
    id: 1
    model: 1200
    reverse_mode: false
  reversed: false
  zero_ticks: 2000
- joint: joint2
  servo:
    id: 2
    model: 1200
    reverse_mode: false
  reversed: true
  zero_ticks: 2010
- joint: joint3
  servo:
    id: 3
    model: 1200
    reverse_mode: false
  reversed: false
  zero_ticks: 2020
- joint: joint4
  servo:
    id: 4
    model: 1200
    reverse_mode: false
  reversed: false
  zero_ticks: 2030
- joint: joint5
  servo:
    id: 5
    model: 1200
    reverse_mode: false
  reversed: false
  zero_ticks: 2040
- joint: joint6
  servo:
    id: 6
    model: 1200
    reverse_mode: false
  reversed: false
  zero_ticks: 2050
- joint: gripper
  servo:
    id: 7
    model: 1200
    reverse_mode: false
  reversed: false
  zero_ticks: 2060
  travel_ticks: -700
