# The simulated rig: two YAM-like arms, an overhead camera and one on each wrist.
format_version: 1
name: sim
driver: sim
step_rate_hz: 30
control_rate_hz: 240

# Limits are in each joint's unit (rad by default), per second and per second squared.
joints:
  - {name: left_joint1, lower: -2.617, upper: 3.13, max_velocity: 3, max_acceleration: 30, home: 0.576}
  - {name: left_joint2, lower: 0, upper: 3.65, max_velocity: 3, max_acceleration: 30, home: 1.443}
  - {name: left_joint3, lower: 0, upper: 3.13, max_velocity: 3, max_acceleration: 30, home: 1.239}
  - {name: left_joint4, lower: -1.69, upper: 1.57, max_velocity: 3, max_acceleration: 30, home: -1.366}
  - {name: left_joint5, lower: -1.57, upper: 1.57, max_velocity: 3, max_acceleration: 30, home: 0.0}
  - {name: left_joint6, lower: -2.09, upper: 2.09, max_velocity: 3, max_acceleration: 30, home: 0.576}
  - {name: left_gripper, unit: opening, lower: 0, upper: 1, max_velocity: 4, max_acceleration: 60, home: 1}
  - {name: right_joint1, lower: -2.617, upper: 3.13, max_velocity: 3, max_acceleration: 30, home: -0.576}
  - {name: right_joint2, lower: 0, upper: 3.65, max_velocity: 3, max_acceleration: 30, home: 1.443}
  - {name: right_joint3, lower: 0, upper: 3.13, max_velocity: 3, max_acceleration: 30, home: 1.239}
  - {name: right_joint4, lower: -1.69, upper: 1.57, max_velocity: 3, max_acceleration: 30, home: -1.366}
  - {name: right_joint5, lower: -1.57, upper: 1.57, max_velocity: 3, max_acceleration: 30, home: 0.0}
  - {name: right_joint6, lower: -2.09, upper: 2.09, max_velocity: 3, max_acceleration: 30, home: -0.576}
  - {name: right_gripper, unit: opening, lower: 0, upper: 1, max_velocity: 4, max_acceleration: 60, home: 1}

cameras:
  - {name: overhead, driver: sim, width_px: 192, height_px: 192}
  - {name: left_wrist, driver: sim, width_px: 192, height_px: 192}
  - {name: right_wrist, driver: sim, width_px: 192, height_px: 192}
