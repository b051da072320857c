# ALOHA: two ViperX 300 S followers, led by two WidowX 250 S. Not yet tried on real arms.
# Copy this file, fill in the ports and serials, then run `kemo doctor` and `kemo calibrate` on the copy.
# Ids, limits and the park pose are Interbotix's (aloha_vx300s); the home pose is ALOHA's start pose.
format_version: 1
name: aloha
driver: hardware
step_rate_hz: 30 # ALOHA's own datasets use 50, which needs rate_hz: 60 on each camera
control_rate_hz: 200

# Limits are in each joint's unit (rad by default), per second and per second squared.
joints:
  - {name: left_waist, lower: -3.14, upper: 3.14, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: left_shoulder, lower: -1.85, upper: 1.25, max_velocity: 3, max_acceleration: 30, home: -0.96, park: -1.8}
  - {name: left_elbow, lower: -1.76, upper: 1.6, max_velocity: 3, max_acceleration: 30, home: 1.16, park: 1.55}
  - {name: left_forearm_roll, lower: -3.14, upper: 3.14, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: left_wrist_angle, lower: -1.86, upper: 2.23, max_velocity: 3, max_acceleration: 30, home: -0.3, park: -1.57}
  - {name: left_wrist_rotate, lower: -3.14, upper: 3.14, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: left_gripper, unit: opening, lower: 0, upper: 1, max_velocity: 4, max_acceleration: 60, home: 1, park: 1}
  - {name: right_waist, lower: -3.14, upper: 3.14, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: right_shoulder, lower: -1.85, upper: 1.25, max_velocity: 3, max_acceleration: 30, home: -0.96, park: -1.8}
  - {name: right_elbow, lower: -1.76, upper: 1.6, max_velocity: 3, max_acceleration: 30, home: 1.16, park: 1.55}
  - {name: right_forearm_roll, lower: -3.14, upper: 3.14, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: right_wrist_angle, lower: -1.86, upper: 2.23, max_velocity: 3, max_acceleration: 30, home: -0.3, park: -1.57}
  - {name: right_wrist_rotate, lower: -3.14, upper: 3.14, max_velocity: 3, max_acceleration: 30, home: 0, park: 0}
  - {name: right_gripper, unit: opening, lower: 0, upper: 1, max_velocity: 4, max_acceleration: 60, home: 1, park: 1}

# The ports are the links that ALOHA's udev rules make. Names in /dev/serial/by-id work as well.
followers:
  - name: left
    driver: dynamixel
    port: /dev/ttyDXL_follower_left
    joints: &left [left_waist, left_shoulder, left_elbow, left_forearm_roll, left_wrist_angle, left_wrist_rotate, left_gripper]
    ids: [1, 2, 4, 6, 7, 8, 9]
    shadows: {2: 3, 4: 5} # the shoulder and the elbow each have a second servo
    zero_ticks: 2048
    gripper_current_ma: 500 # at most the servo's Current Limit, which ALOHA sets to 538 or 807
  - name: right
    driver: dynamixel
    port: /dev/ttyDXL_follower_right
    joints: &right [right_waist, right_shoulder, right_elbow, right_forearm_roll, right_wrist_angle, right_wrist_rotate, right_gripper]
    ids: [1, 2, 4, 6, 7, 8, 9]
    shadows: {2: 3, 4: 5}
    zero_ticks: 2048
    gripper_current_ma: 500

leaders:
  - name: left
    driver: dynamixel
    port: /dev/ttyDXL_leader_left
    joints: *left
    ids: [1, 2, 4, 6, 7, 8, 9]
    shadows: {2: 3, 4: 5}
    zero_ticks: 2048
  - name: right
    driver: dynamixel
    port: /dev/ttyDXL_leader_right
    joints: *right
    ids: [1, 2, 4, 6, 7, 8, 9]
    shadows: {2: 3, 4: 5}
    zero_ticks: 2048

# RealSense D405s, under the names that openpi's ALOHA models expect. For webcams, use driver uvc and a port.
cameras:
  - {name: cam_high, driver: realsense, serial: "000000000001", width_px: 640, height_px: 480}
  - {name: cam_left_wrist, driver: realsense, serial: "000000000002", width_px: 640, height_px: 480}
  - {name: cam_right_wrist, driver: realsense, serial: "000000000003", width_px: 640, height_px: 480}

# The origin is the middle of the table top, with x from the left arm to the right.
# Bases, fingers and wrist cameras are ALOHA 2's, as in MuJoCo Menagerie. Measure yours: longer fingers
# would reach the table, and the frame's bars are not listed.
workspace:
  table_height_m: 0
  arms:
    - name: left
      base_m: [-0.469, -0.019, 0.02]
      joints: [left_waist, left_shoulder, left_elbow, left_forearm_roll, left_wrist_angle, left_wrist_rotate]
      gripper: left_gripper
      links: &viperx
        - {origin_m: [0, 0, 0.079], axis: [0, 0, 1], capsules: [{to_m: [0, 0, 0.048], radius_m: 0.06}]}
        - origin_m: [0, 0, 0.04805]
          axis: [0, 1, 0]
          capsules:
            - {to_m: [0, 0, 0.3], radius_m: 0.04}
            - {from_m: [0, 0, 0.3], to_m: [0.05955, 0, 0.3], radius_m: 0.05}
        - {origin_m: [0.05955, 0, 0.3], axis: [0, 1, 0], capsules: [{to_m: [0.2, 0, 0], radius_m: 0.035}]}
        - {origin_m: [0.2, 0, 0], axis: [1, 0, 0], capsules: [{to_m: [0.1, 0, 0], radius_m: 0.035}]}
        - {origin_m: [0.1, 0, 0], axis: [0, 1, 0], capsules: [{to_m: [0.069744, 0, 0], radius_m: 0.03}]}
        - origin_m: [0.069744, 0, 0]
          axis: [1, 0, 0]
          capsules:
            - {from_m: [0.04, -0.045, 0], to_m: [0.04, 0.045, 0], radius_m: 0.025} # the rail
            - {from_m: [0.025, 0, 0.03], to_m: [0.025, 0, 0.082], radius_m: 0.03} # the camera
            - {from_m: [0.06, 0.006, 0], to_m: [0.141, 0.006, 0], radius_m: 0.006, travel_m: [0, 0.035, 0]}
            - {from_m: [0.06, -0.006, 0], to_m: [0.141, -0.006, 0], radius_m: 0.006, travel_m: [0, -0.035, 0]}
    - name: right
      base_m: [0.469, -0.019, 0.02]
      base_rpy_rad: [0, 0, 3.14159]
      joints: [right_waist, right_shoulder, right_elbow, right_forearm_roll, right_wrist_angle, right_wrist_rotate]
      gripper: right_gripper
      links: *viperx
