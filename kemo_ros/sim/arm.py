"""A YAM-like arm made of primitives: its MJCF and its top-down inverse kinematics.

Link lengths and joint ranges are those of i2rt's MIT-licensed YAM description.
"""

import math
from collections.abc import Sequence

import numpy as np

SIDES = ("left", "right")
JOINTS = ("joint1", "joint2", "joint3", "joint4", "joint5", "joint6", "gripper")
BASES_M = np.array([[0.0, 0.17, 0.0], [0.0, -0.17, 0.0]])
FINGER_TRAVEL_M = 0.0475

_SHOULDER_M = (0.02, 0.1135)  # forward, up
_UPPER_ARM_M = 0.264
_FOREARM_M = (0.245, 0.06)  # forward, up
_TOOL_M = 0.074 + 0.0356 + 0.1347  # wrist pitch axis to the point between the fingers


def arm_joints(arm: int, tool_m: Sequence[float] | np.ndarray) -> list[float]:
    """The six angles that put the tool at `tool_m`, pointing down, its fingers closing along y."""
    base_x, base_y, base_z = BASES_M[arm].tolist()
    x, y, z = tool_m[0] - base_x, tool_m[1] - base_y, tool_m[2] - base_z
    yaw = math.atan2(y, x)
    reach, rise = math.hypot(x, y) - _SHOULDER_M[0], z + _TOOL_M - _SHOULDER_M[1]
    upper, fore, span = _UPPER_ARM_M, math.hypot(*_FOREARM_M), math.hypot(reach, rise)
    span = min(span, upper + fore - 1e-3)
    upper_elevation = math.atan2(rise, reach) + math.acos((upper**2 + span**2 - fore**2) / (2 * upper * span))
    elbow = math.acos((upper**2 + fore**2 - span**2) / (2 * upper * fore))
    q2 = math.pi - upper_elevation
    q3 = elbow - math.atan2(_FOREARM_M[1], _FOREARM_M[0])
    return [yaw, q2, q3, q2 - q3 - math.pi / 2, 0.0, yaw]


def _finger_xml(side: str, name: str, sign: int) -> str:
    return f"""
    <body name="{side}_{name}" pos="0.1347 0 0" gravcomp="1">
      <joint name="{side}_{name}" type="slide" axis="0 {sign} 0" range="0 {FINGER_TRAVEL_M}" armature="0.3"/>
      <geom name="{side}_{name}" class="finger" pos="-0.025 {sign * 0.005} 0" size="0.038 0.005 0.016"/>
    </body>"""


def body_xml(arm: int) -> str:
    side = SIDES[arm]
    return f"""
    <body name="{side}_base" pos="{" ".join(map(str, BASES_M[arm]))}">
      <geom class="motor" fromto="0 0 0 0 0 0.068" size="0.045"/>
      <body pos="0 0 0.068" gravcomp="1">
        <joint name="{side}_joint1" axis="0 0 1" range="-2.618 3.142"/>
        <geom class="motor" fromto="0.02 -0.04 0.0455 0.02 0.04 0.0455" size="0.032" mass="0.1"/>
        <body pos="0.02 0 0.0455" gravcomp="1">
          <joint name="{side}_joint2" axis="0 1 0" range="0 3.665"/>
          <geom class="link" fromto="0 0 0 {-_UPPER_ARM_M} 0 0" mass="1.47"/>
          <body pos="{-_UPPER_ARM_M} 0 0" gravcomp="1">
            <joint name="{side}_joint3" axis="0 -1 0" range="0 3.142"/>
            <geom class="motor" fromto="0 -0.036 0 0 0.036 0" size="0.03" mass="0.5"/>
            <geom class="link" fromto="0 0 0 {_FOREARM_M[0]} 0 {_FOREARM_M[1]}" mass="0.48"/>
            <body pos="{_FOREARM_M[0]} 0 {_FOREARM_M[1]}" gravcomp="1">
              <joint name="{side}_joint4" axis="0 -1 0" range="-1.693 1.571"/>
              <geom class="motor" fromto="0 -0.03 0 0 0.03 0" size="0.027" mass="0.4"/>
              <geom class="link" fromto="0 0 0 0.074 0 0" mass="0.06"/>
              <body pos="0.074 0 0" gravcomp="1">
                <joint name="{side}_joint5" axis="0 0 1" range="-1.571 1.571"/>
                <geom class="motor" fromto="-0.01 0 0 0.0356 0 0" size="0.026" mass="0.4"/>
                <body name="{side}_hand" pos="0.0356 0 0" gravcomp="1">
                  <joint name="{side}_joint6" axis="1 0 0" range="-2.094 2.094"/>
                  <geom class="palm" pos="0.05 0 0" size="0.022 0.056 0.02" mass="0.55"/>
                  <geom class="link" fromto="0 0 0 0.03 0 0" mass="0.01"/>
                  <site name="{side}_tool" pos="0.1347 0 0"/>
                  <camera name="{side}_wrist" pos="0.02 0 0.085" xyaxes="0 -1 0 0.34 0 0.94" fovy="90"/>
                  {_finger_xml(side, "gripper", 1)}
                  {_finger_xml(side, "gripper_twin", -1)}
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>"""


def drive_xml(arm: int) -> str:
    """Position servos in the order of JOINTS, and the link between the two fingers."""
    side = SIDES[arm]
    servos = "".join(
        f'<position joint="{side}_{joint}" kp="{kp}" kv="{kp * 0.035}" forcerange="-{limit} {limit}"/>'
        for joint, kp, limit in zip(
            JOINTS, (500, 500, 500, 120, 120, 120, 2000), (28, 28, 28, 10, 10, 10, 25), strict=True
        )
    )
    return f"""
    <actuator>{servos}</actuator>
    <equality><joint joint1="{side}_gripper" joint2="{side}_gripper_twin" solref="0.01 1"/></equality>
    <contact><exclude body1="{side}_gripper" body2="{side}_gripper_twin"/></contact>"""


DEFAULTS_XML = """
<default class="link">
  <geom type="cylinder" size="0.02" rgba="0.88 0.88 0.9 1" contype="0" conaffinity="0"/>
  <default class="motor"><geom rgba="0.2 0.21 0.24 1"/></default>
</default>
<default class="palm"><geom type="box" conaffinity="5" rgba="0.2 0.21 0.24 1"/></default>
<default class="finger">
  <geom type="box" rgba="0.1 0.1 0.11 1" mass="0.07" condim="4" friction="1.5 0.02 0.001" priority="1"
        conaffinity="5"/>
</default>"""
