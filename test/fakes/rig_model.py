"""A robot file's workspace as a MuJoCo model: an independent answer for poses and gaps."""

import itertools

import mujoco
import numpy as np


def _text(values):
    return " ".join(map(str, values))


def _capsule(part, arm, name):
    shape = f'type="capsule" fromto="{_text(part.from_m + part.to_m)}"'
    if part.from_m == part.to_m:
        shape = f'type="sphere" pos="{_text(part.from_m)}"'
    geom = f'<geom name="{name}" {shape} size="{part.radius_m}"/>'
    if not any(part.travel_m):
        return geom
    return f'<body><joint name="{name}" type="slide" axis="{_text(part.travel_m)}"/>{geom}</body>'


class RigModel:
    def __init__(self, robot):
        workspace, names = robot.workspace, robot.joint_names
        world = f'<geom name="table" type="plane" size="9 9 1" pos="0 0 {workspace.table_height_m}"/>'
        for box in workspace.boxes:
            lower, upper = np.array(box.lower_m), np.array(box.upper_m)
            centre, size = _text((upper + lower) / 2), _text((upper - lower) / 2)
            world += f'<geom name="{box.name}" type="box" pos="{centre}" size="{size}"/>'
        drives, parts = [], []
        for arm in workspace.arms:
            world += f'<body pos="{_text(arm.base_m)}" euler="{_text(arm.base_rpy_rad)}">'
            for joint, link in zip(arm.joints, arm.links, strict=True):
                kind = "slide" if robot.joints[names.index(joint)].unit == "m" else "hinge"
                world += f'<body name="{joint}" pos="{_text(link.origin_m)}" euler="{_text(link.rpy_rad)}">'
                world += f'<joint name="{joint}" type="{kind}" axis="{_text(link.axis)}"/>'
                drives.append((joint, names.index(joint), 1.0))
                for number, part in enumerate(link.capsules):
                    name = f"{joint}_{number}"
                    world += _capsule(part, arm, name)
                    parts.append((f"{arm.name} arm", name, kind == "hinge" and joint == arm.joints[0]))
                    if any(part.travel_m):
                        drives.append((name, names.index(arm.gripper), np.linalg.norm(part.travel_m)))
            world += "</body>" * (len(arm.links) + 1)
        compiler = '<compiler angle="radian" eulerseq="XYZ" boundmass="1" boundinertia="1"/>'
        self.model = mujoco.MjModel.from_xml_string(
            f"<mujoco>{compiler}<worldbody>{world}</worldbody></mujoco>"
        )
        self.data = mujoco.MjData(self.model)
        joints, self._sources, self._scales = map(list, zip(*drives, strict=True))
        self._addresses = [self.model.joint(joint).qposadr[0] for joint in joints]
        pairs = [((arm, "table"), geom, "table") for arm, geom, base in parts if not base]
        pairs += [((arm, box.name), geom, box.name) for arm, geom, _ in parts for box in workspace.boxes]
        pairs += [((a[0], b[0]), a[1], b[1]) for a, b in itertools.combinations(parts, 2) if a[0] != b[0]]
        self._pairs = [(key, self.model.geom(a).id, self.model.geom(b).id) for key, a, b in pairs]

    def _pose(self, position):
        self.data.qpos[self._addresses] = position[self._sources] * self._scales
        mujoco.mj_kinematics(self.model, self.data)

    def gaps_m(self, position):
        self._pose(position)
        gaps = {}
        for key, a, b in self._pairs:
            gaps[key] = min(gaps.get(key, 9), mujoco.mj_geomDistance(self.model, self.data, a, b, 9, None))
        return gaps

    def point_m(self, position, joint, local_m):
        self._pose(position)
        body = self.data.body(joint)
        return body.xpos + body.xmat.reshape(3, 3) @ local_m
