# Two YAM followers, two YAM leaders with teaching handles, and three USB cameras. See docs/yam.md.
# Copy this file, edit the lines marked EDIT, then run `kemo doctor` and `kemo calibrate` on the copy.
format_version: 1
name: yam
driver: hardware
step_rate_hz: 30
control_rate_hz: 200

# Limits are in each joint's unit (rad by default), per second and per second squared.
# Episodes start at `home`. At `park` the arm is folded onto its stops, and rests without power.
joints:
  - {name: left_joint1, lower: -2.617, upper: 3.13, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: left_joint2, lower: 0, upper: 3.65, max_velocity: 3, max_acceleration: 30, home: 1.2, park: 0}
  - {name: left_joint3, lower: 0, upper: 3.13, max_velocity: 3, max_acceleration: 30, home: 1.2, park: 0}
  - {name: left_joint4, lower: -1.69, upper: 1.57, max_velocity: 3, max_acceleration: 30, home: -1.0, park: 0}
  - {name: left_joint5, lower: -1.57, upper: 1.57, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: left_joint6, lower: -2.09, upper: 2.09, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: left_gripper, unit: opening, lower: 0, upper: 1, max_velocity: 4, max_acceleration: 60, home: 1}
  - {name: right_joint1, lower: -2.617, upper: 3.13, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: right_joint2, lower: 0, upper: 3.65, max_velocity: 3, max_acceleration: 30, home: 1.2, park: 0}
  - {name: right_joint3, lower: 0, upper: 3.13, max_velocity: 3, max_acceleration: 30, home: 1.2, park: 0}
  - {name: right_joint4, lower: -1.69, upper: 1.57, max_velocity: 3, max_acceleration: 30, home: -1.0, park: 0}
  - {name: right_joint5, lower: -1.57, upper: 1.57, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: right_joint6, lower: -2.09, upper: 2.09, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: right_gripper, unit: opening, lower: 0, upper: 1, max_velocity: 4, max_acceleration: 60, home: 1}

followers:
  - name: left
    driver: yam
    channel: can_follower_l # EDIT: the arm's CAN interface
    # python: /opt/i2rt/.venv/bin/python # EDIT, on all four arms, if i2rt has an environment of its own
    joints: &left [left_joint1, left_joint2, left_joint3, left_joint4, left_joint5, left_joint6, left_gripper]
    gripper: linear_4310 # EDIT: or linear_3507, crank_4310, flexible_4310
    gripper_force_n: 50
    # i2rt's gains, which apply unless you give others:
    # kp: [80, 80, 80, 10, 10, 10]
    # kd: [5, 5, 5, 1.5, 1.5, 1.5]
    # gripper_kp: 20
    # gripper_kd: 0.5
  - name: right
    driver: yam
    channel: can_follower_r # EDIT
    joints: &right [right_joint1, right_joint2, right_joint3, right_joint4, right_joint5, right_joint6, right_gripper]
    gripper: linear_4310 # EDIT
    gripper_force_n: 50

# For GELLO leaders, see docs/yam.md.
leaders:
  - {name: left, driver: yam, channel: can_leader_l, joints: *left} # EDIT
  - {name: right, driver: yam, channel: can_leader_r, joints: *right} # EDIT

cameras: # EDIT: `ls /dev/v4l/by-path` lists the ports
  - name: overhead
    driver: uvc
    port: /dev/v4l/by-path/pci-0000:00:14.0-usb-0:1:1.0-video-index0
    width_px: 640
    height_px: 480
  - name: left_wrist
    driver: uvc
    port: /dev/v4l/by-path/pci-0000:00:14.0-usb-0:2:1.0-video-index0
    width_px: 640
    height_px: 480
  - name: right_wrist
    driver: uvc
    port: /dev/v4l/by-path/pci-0000:00:14.0-usb-0:3:1.0-video-index0
    width_px: 640
    height_px: 480

# What commands stay out of; see docs/workspace.md. x is forward, y left and z up, from the point between
# the undersides of the two bases.
workspace:
  # EDIT. Fingertips stop 2 mm above this, so here they just touch a table that the bases stand on.
  table_height_m: -0.002
  # boxes:
  #   - {name: camera_post, lower_m: [-0.1, -0.02, 0], upper_m: [-0.06, 0.02, 1]}
  arms:
    - name: left
      base_m: [0, 0.31, 0] # EDIT: measure to the axis of joint 1
      joints: [left_joint1, left_joint2, left_joint3, left_joint4, left_joint5, left_joint6]
      gripper: left_gripper
      # Joint places and sizes are from i2rt's YAM and linear_4310 models (MIT licence, I2RT Robotics).
      links: &yam
        - origin_m: [0, 0, 0.068]
          axis: [0, 0, 1]
          capsules: [{from_m: [0, 0, -0.04], to_m: [0, 0, 0.045], radius_m: 0.055}]
        - origin_m: [0.02, 0, 0.0455]
          axis: [0, 1, 0]
          capsules: [{to_m: [-0.264, 0, 0], radius_m: 0.046}]
        - origin_m: [-0.264, 0, 0]
          axis: [0, -1, 0]
          capsules:
            - {to_m: [0.015, 0, 0.06], radius_m: 0.055}
            - {from_m: [0.015, 0, 0.06], to_m: [0.245, 0, 0.06], radius_m: 0.045}
        - origin_m: [0.245, 0, 0.06]
          axis: [0, -1, 0]
          capsules: [{to_m: [0.074, 0, 0.07], radius_m: 0.05}]
        - origin_m: [0.074, 0, 0]
          axis: [0, 0, -1]
          capsules: [{to_m: [0.035, 0, 0], radius_m: 0.044}]
        - origin_m: [0.0356, 0, 0]
          axis: [1, 0, 0]
          capsules: # the palm, then two edges of each finger. EDIT: add one for your wrist camera
            - {from_m: [0.062, -0.06, 0], to_m: [0.062, 0.06, 0], radius_m: 0.04}
            - {from_m: [0.09, 0.011, 0.018], to_m: [0.141, 0.002, 0.005], radius_m: 0.004, travel_m: [0, 0.0475, 0]}
            - {from_m: [0.09, 0.011, -0.018], to_m: [0.141, 0.002, -0.005], radius_m: 0.004, travel_m: [0, 0.0475, 0]}
            - {from_m: [0.09, -0.011, 0.018], to_m: [0.141, -0.002, 0.005], radius_m: 0.004, travel_m: [0, -0.0475, 0]}
            - {from_m: [0.09, -0.011, -0.018], to_m: [0.141, -0.002, -0.005], radius_m: 0.004, travel_m: [0, -0.0475, 0]}
    - name: right
      base_m: [0, -0.31, 0] # EDIT
      joints: [right_joint1, right_joint2, right_joint3, right_joint4, right_joint5, right_joint6]
      gripper: right_gripper
      links: *yam
