format_version: 1
gripper: linear_4310
closed_rad: 6.5
open_rad: -0.1
