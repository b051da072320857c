format_version: 1
name: rig
driver: hardware
step_rate_hz: 30
control_rate_hz: 200
joints:
  - {name: joint1, lower: -2, upper: 2, max_velocity: 3, max_acceleration: 30, home: 0.2, park: 0}
  - {name: joint2, lower: -2, upper: 2, max_velocity: 3, max_acceleration: 30, home: 0.2, park: 0}
  - {name: joint3, lower: -2, upper: 2, max_velocity: 3, max_acceleration: 30, home: 0.2, park: 0}
  - {name: joint4, lower: -2, upper: 2, max_velocity: 3, max_acceleration: 30, home: 0.2, park: 0}
  - {name: joint5, lower: -2, upper: 2, max_velocity: 3, max_acceleration: 30, home: 0.2, park: 0}
  - {name: joint6, lower: -2, upper: 2, max_velocity: 3, max_acceleration: 30, home: 0.2, park: 0}
  - {name: gripper, unit: opening, lower: 0, upper: 1, max_velocity: 4, max_acceleration: 40, home: 1}
followers:
  - name: left
    driver: yam
    joints: &joints [joint1, joint2, joint3, joint4, joint5, joint6, gripper]
    channel: can_left
    gripper: linear_4310
    gripper_force_n: 40
leaders:
  - name: left
    driver: dynamixel
    joints: *joints
    port: /dev/serial/by-id/leader
    baud_rate: 57600
    ids: [1, 2, 3, 4, 5, 6, 7]
    reversed: [2]
cameras:
  - {name: top, driver: realsense, serial: 012345, width_px: 640, height_px: 480, exposure_ms: 10, gain: 16}
  - {name: wrist, driver: uvc, port: /dev/v4l/by-path/wrist, width_px: 640, height_px: 480, rate_hz: 30}
