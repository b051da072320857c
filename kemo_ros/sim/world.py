"""Two arms at a table, with a task's props, stepped in MuJoCo."""

import math

import mujoco
import numpy as np

from kemo_ros.errors import KemoError
from kemo_ros.robot import Robot
from kemo_ros.sim import arm
from kemo_ros.sim.moves import Place
from kemo_ros.sim.render import Poses, Renderer

JOINT_NAMES = tuple(f"{side}_{joint}" for side in arm.SIDES for joint in arm.JOINTS)
CAMERA_NAMES = ("overhead", *(f"{side}_wrist" for side in arm.SIDES))
PHYSICS_RATE_HZ = 240


def check_robot(robot: Robot) -> None:
    """Refuse a robot file that the simulator cannot stand in for."""
    if robot.joint_names != JOINT_NAMES:
        raise KemoError(f"the simulator's joints are {', '.join(JOINT_NAMES)}")
    if not set(robot.camera_names) <= set(CAMERA_NAMES):
        raise KemoError(f"the simulator's cameras are {', '.join(CAMERA_NAMES)}")
    if PHYSICS_RATE_HZ % robot.step_rate_hz:
        raise KemoError(f"step_rate_hz must divide the simulator's {PHYSICS_RATE_HZ} Hz")


def _scene_xml(props_xml: str) -> str:
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="{1 / PHYSICS_RATE_HZ}" integrator="implicitfast" cone="elliptic" impratio="10">
        <flag sleep="enable"/>  <!-- props at rest cost nothing -->
      </option>
      <default>
        <joint armature="0.03"/>
        <geom solref="0.01 1"/>
        {arm.DEFAULTS_XML}
      </default>
      <worldbody>
        <geom type="plane" size="2 2 0.1" conaffinity="5"/>
        <geom type="box" pos="0 0 -0.01" size="2 2 0.01" rgba="0.62 0.54 0.44 1" contype="0" conaffinity="0"/>
        <camera name="overhead" pos="0.7 0 0.6" xyaxes="0 1 0 -0.73 0 0.68" fovy="50"/>
        {arm.body_xml(0)}{arm.body_xml(1)}{props_xml}
      </worldbody>
      {arm.drive_xml(0)}{arm.drive_xml(1)}
    </mujoco>"""


class World:
    """Joints are in the order of JOINT_NAMES: radians, and grippers from 0 closed to 1 open."""

    def __init__(self, robot: Robot, props_xml: str) -> None:
        check_robot(robot)
        self.robot = robot
        self.model = mujoco.MjModel.from_xml_string(_scene_xml(props_xml))
        self.data = mujoco.MjData(self.model)
        self.renderer = Renderer(self.model)
        self._addresses = [self.model.joint(name).qposadr[0] for name in JOINT_NAMES]
        self._scale = np.tile([1.0] * 6 + [arm.FINGER_TRAVEL_M], len(arm.SIDES))
        model = self.model
        # Looking these up by name at every step would cost as much as the physics.
        self._xpos, self._xmat, self._ctrl = self.data.xpos, self.data.xmat, self.data.ctrl
        self._bodies = {model.body(body).name: body for body in range(model.nbody)}
        self._tools = [model.site(f"{side}_tool").id for side in arm.SIDES]
        self._fingers = np.array(
            [[model.geom(f"{side}_gripper{twin}").id for twin in ("", "_twin")] for side in arm.SIDES]
        )
        self._finger_condim = int(model.geom_condim[self._fingers[0, 0]])
        bases = [self._bodies[f"{side}_base"] for side in arm.SIDES]
        self._of_an_arm = np.isin(model.body_rootid[model.geom_bodyid], bases)

    @property
    def joints(self) -> np.ndarray:
        return np.asarray(self.data.qpos[self._addresses] / self._scale)

    def set_joints(self, joints: np.ndarray) -> None:
        """Put the arms at `joints` and hold them there."""
        self.data.qpos[self._addresses] = joints * self._scale
        for side in arm.SIDES:
            self.data.joint(f"{side}_gripper_twin").qpos = self.data.joint(f"{side}_gripper").qpos
        self.command(joints)

    def place(self, prop: str, position_m: np.ndarray, yaw_rad: float = 0.0) -> None:
        """Put a prop, free or fixed, upright at `position_m`."""
        body = self.model.body(prop)
        pose = (*position_m, np.cos(yaw_rad / 2), 0.0, 0.0, np.sin(yaw_rad / 2))
        if (mocap := body.mocapid[0]) >= 0:
            self.data.mocap_pos[mocap], self.data.mocap_quat[mocap] = pose[:3], pose[3:]
        else:
            joint = self.data.joint(body.jntadr[0])
            joint.qpos, joint.qvel = pose, 0.0
        mujoco.mj_kinematics(self.model, self.data)

    def clear(self) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.make_slippery(False)

    def refresh(self) -> None:
        """Bring positions up to date after `place` or `set_joints`."""
        mujoco.mj_forward(self.model, self.data)

    def command(self, joints: np.ndarray) -> None:
        np.multiply(joints, self._scale, out=self._ctrl)

    def tick(self) -> None:
        mujoco.mj_step(self.model, self.data)

    def make_slippery(self, slippery: bool) -> None:
        """Take the friction out of the fingers, or put it back."""
        self.model.geom_condim[self._fingers.ravel()] = 1 if slippery else self._finger_condim

    def position_m(self, prop: str) -> np.ndarray:
        return self._xpos[self._bodies[prop]].copy()

    def tool_m(self, arm: int) -> np.ndarray:
        return self.data.site_xpos[self._tools[arm]].copy()

    def spot_m(self, place: Place) -> np.ndarray:
        """Where the origin of a prop goes, to stand on `place`."""
        return np.array([*(self.position_m(place.body)[:2] + place.aim_m), place.height_m])

    def stands_on(self, prop: str, place: Place, lifted_m: float = 0.003) -> bool:
        """Whether `prop` is upright on `place`, no more than `lifted_m` off its surface."""
        body = self._bodies[prop]
        (x, y, z), (place_x, place_y, _) = (
            self._xpos[body].tolist(),
            self._xpos[self._bodies[place.body]].tolist(),
        )
        near = math.hypot(x - place_x, y - place_y) < place.within_m and abs(z - place.height_m) < lifted_m
        return near and bool(self._xmat[body, 8] > 0.98)

    def fallen(self, prop: str) -> bool:
        return bool(self._xmat[self._bodies[prop], 8] < 0.5) and not self.touched(prop)

    def touched(self, prop: str) -> bool:
        """Whether an arm is in contact with `prop`."""
        return bool(self._of_an_arm[self._touching(prop)].any())

    def gripped(self, prop: str) -> bool:
        """Whether both fingers of one gripper are in contact with `prop`."""
        return bool(np.isin(self._fingers, self._touching(prop)).all(axis=1).any())

    def _touching(self, prop: str) -> np.ndarray:
        pairs = self.data.contact.geom
        return pairs[:, ::-1][self.model.geom_bodyid[pairs] == self._bodies[prop]]

    def poses(self) -> Poses:
        return Poses.of(self.data)

    @property
    def state(self) -> np.ndarray:
        """All that `restore` needs: joints and free props, then the fixtures' places and turns."""
        return np.concatenate([self.data.qpos, self.data.mocap_pos.ravel(), self.data.mocap_quat.ravel()])

    def scratch_data(self) -> mujoco.MjData:
        return mujoco.MjData(self.model)

    def restore(self, state: np.ndarray, data: mujoco.MjData) -> Poses:
        """Put `data` at an earlier `state`, to look at and not to go on from."""
        places, turns = self.model.nq, self.model.nq + 3 * self.model.nmocap
        data.qpos, data.mocap_pos.flat, data.mocap_quat.flat = (
            state[:places],
            state[places:turns],
            state[turns:],
        )
        mujoco.mj_kinematics(self.model, data)
        mujoco.mj_comPos(self.model, data)
        mujoco.mj_camlight(self.model, data)
        return Poses.of(data)

    def render(self, poses: Poses) -> tuple[np.ndarray, ...]:
        """What each of the robot's cameras saw at `poses`."""
        return tuple(
            self.renderer.render(poses, camera.name, camera.width_px, camera.height_px)
            for camera in self.robot.cameras
        )
