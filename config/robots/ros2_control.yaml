# One six-joint arm with a gripper, behind ros2_control, and a camera from any ROS driver.
# Copy this file and edit it to match your robot. For a second arm, add its joints and followers.
format_version: 1
name: ros2_control_arm
driver: hardware
step_rate_hz: 30
control_rate_hz: 200

# EDIT: names as in /joint_states, limits within your URDF's. Limits are in rad, per second and per second
# squared. A forward controller enforces none of its own, so these are all that stands before the motors.
joints:
  - {name: shoulder_pan_joint, lower: -3.14, upper: 3.14, max_velocity: 1, max_acceleration: 8, home: 0}
  - {name: shoulder_lift_joint, lower: -3.14, upper: 0, max_velocity: 1, max_acceleration: 8, home: -1.57}
  - {name: elbow_joint, lower: -2.8, upper: 2.8, max_velocity: 1, max_acceleration: 8, home: 1.57}
  - {name: wrist_1_joint, lower: -3.14, upper: 3.14, max_velocity: 1, max_acceleration: 8, home: -1.57}
  - {name: wrist_2_joint, lower: -3.14, upper: 3.14, max_velocity: 1, max_acceleration: 8, home: -1.57}
  - {name: wrist_3_joint, lower: -3.14, upper: 3.14, max_velocity: 1, max_acceleration: 8, home: 0}
  - {name: gripper, unit: opening, lower: 0, upper: 1, max_velocity: 2, max_acceleration: 30, home: 1}

followers:
  - name: arm
    driver: ros2_control
    controller: /joint_trajectory_controller # EDIT
    kind: trajectory
    joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
  - name: gripper
    driver: ros2_control
    controller: /gripper_forward_controller # EDIT: a forward_command_controller on the position interface
    kind: forward
    joints: [gripper]
    names: {gripper: finger_joint} # EDIT: its name in /joint_states
    openings: {gripper: [0.79, 0]} # EDIT: its position when closed, then when open

# To record, add a leader. This one is a GELLO.
# leaders:
#   - name: gello
#     driver: dynamixel
#     port: /dev/serial/by-id/usb-FTDI_USB__-__Serial_Converter_EDIT-if00-port0
#     joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint, gripper]
#     ids: [1, 2, 3, 4, 5, 6, 7]

cameras:
  - {name: wrist, driver: topic, topic: /camera/color/image_raw, width_px: 640, height_px: 480} # EDIT

# With no `workspace`, nothing keeps the arm out of the table. See docs/workspace.md.
