import subprocess
import sys

import mujoco
import numpy as np
import pytest
from fakes.rig_model import RigModel

from kemo_ros.control.limiter import Limiter
from kemo_ros.control.workspace import Guard
from kemo_ros.errors import FileError, KemoError
from kemo_ros.resources import SHARE
from kemo_ros.robot import Robot
from kemo_ros.sim import arm as sim_arm
from kemo_ros.wiring.workspace import Workspace

YAM_FILE = SHARE / "config" / "robots" / "yam.yaml"
YAM = Robot.load(YAM_FILE)
DT_S = 1 / 240
POST = {"name": "post", "lower_m": [0.25, 0.5, 0], "upper_m": [0.45, 0.52, 0.6]}
TIP_M = [0.1447, 0, 0]


def changed(robot, **workspace):
    return robot.model_copy(update={"workspace": Workspace(**robot.workspace.model_dump() | workspace)})


def random_robot(seed):
    """Arms of three and seven joints, one on a rail, with every frame askew."""
    rng = np.random.default_rng(seed)
    joints, arms = [], []
    for side, count in (("a", 3), ("b", 7)):
        names = [f"{side}{index}" for index in range(count)]
        for name in names:
            unit, span = ("m", 0.3) if name in ("a0", "b3") else ("rad", 2.5)
            limits = {"max_velocity": rng.uniform(1, 3), "max_acceleration": rng.uniform(10, 40)}
            joints.append({"name": name, "unit": unit, "lower": -span, "upper": span, "home": 0, **limits})
        links = [
            {
                "origin_m": rng.uniform(-0.12, 0.12, 3),
                "rpy_rad": rng.uniform(-3, 3, 3),
                "axis": rng.normal(size=3),
                "capsules": [{"to_m": rng.uniform(-0.1, 0.1, 3) * (name != "a1"), "radius_m": 0.02}],
            }
            for name in names
        ]
        base = {"base_m": [0, 0.2 if side == "a" else -0.2, 0], "base_rpy_rad": rng.uniform(-3, 3, 3)}
        arms.append({"name": side, "joints": names, "links": links, **base})
    joints.append(joints[-1] | {"name": "head"})  # belongs to no arm
    box = {"name": "shelf", "lower_m": [0.3, -1, -1], "upper_m": [0.5, 0.1, 0.1]}
    workspace = {"table_height_m": -0.35, "boxes": [box], "arms": arms}
    robot = Robot(**Robot.load().model_dump() | {"joints": joints[::-1], "workspace": workspace})
    return robot if min(RigModel(robot).gaps_m(robot.home).values()) > 0.01 else random_robot(seed + 100)


def column(robot, key):
    return np.array([getattr(joint, key) for joint in robot.joints])


def reaching(left_m, right_m=None):
    """Both hands pointing down, their fingertips at these offsets from their own bases."""
    pose = YAM.home
    for start, tip_m in ((0, left_m), (7, right_m)):
        if tip_m is not None:
            pose[start : start + 6] = sim_arm.arm_joints(0, sim_arm.BASES_M[0] + tip_m + [0, 0, 0.01])
    return pose


def play(limiter, targets):
    path, names = [], []
    for before, after in zip([targets[0], *targets], targets, strict=False):
        limiter.follow(before, after, DT_S)
        path.append(limiter.position)
        names.append(limiter.blocked)
    return np.array(path), names


def tips_m(path):
    model = RigModel(YAM)
    return np.array([model.point_m(pose, "left_joint6", TIP_M) for pose in path]) - [0, 0.31, 0]


@pytest.mark.parametrize("robot", [changed(YAM, boxes=[POST]), random_robot(0), random_robot(1)])
def test_gaps_match_mujoco(robot):
    model, rng = RigModel(robot), np.random.default_rng(0)
    for _ in range(40):
        pose = rng.uniform(column(robot, "lower"), column(robot, "upper"))
        ours, theirs = Guard(robot, robot.workspace, pose).gaps_m, model.gaps_m(pose)
        assert ours.keys() == theirs.keys()
        for key, gap_m in theirs.items():
            assert ours[key] == pytest.approx(gap_m, abs=1e-5) if gap_m > 0 else ours[key] <= 0


def test_the_shipped_yam_has_the_simulated_arms_links():
    xml = f"<default>{sim_arm.DEFAULTS_XML}</default><worldbody>{sim_arm.body_xml(0)}</worldbody>"
    model = mujoco.MjModel.from_xml_string(f'<mujoco><compiler angle="radian"/>{xml}</mujoco>')
    data, pose = mujoco.MjData(model), YAM.home
    pose[:6] = data.qpos[:6] = [0.4, 2.0, 1.1, -0.7, 0.0, 1.3]
    mujoco.mj_kinematics(model, data)
    tool_m = RigModel(YAM).point_m(pose, "left_joint6", [0.1347, 0, 0]) - [0, 0.31, 0]
    assert tool_m == pytest.approx(data.site("left_tool").xpos - sim_arm.BASES_M[0])


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_limits_and_clearance_hold_for_any_targets(seed, uneven):
    robot = random_robot(seed) if seed % 2 else changed(YAM, boxes=[POST])
    model, rng, limiter = RigModel(robot), np.random.default_rng(seed), Limiter(robot, robot.home)
    lower, upper = column(robot, "lower"), column(robot, "upper")
    fastest, hardest = column(robot, "max_velocity"), column(robot, "max_acceleration")
    position, velocity, last_s, target, met = robot.home, 0.0, DT_S, robot.home, set()
    for _ in range(24):
        goal, noise, braking = (
            rng.uniform(lower - 0.2, upper + 0.2),
            rng.choice([0, 0, 0.05]),
            rng.random() < 0.2,
        )
        for _ in range(rng.integers(1, 200)):
            dt_s = DT_S * (rng.uniform(0.1, 3) if uneven else 1)
            before, target = target, goal + rng.normal(0, noise, len(goal))
            limiter.brake(dt_s) if braking else limiter.follow(before, target, dt_s)
            step = (limiter.position - position) / dt_s
            assert (np.abs(step) <= fastest + 1e-6).all()
            assert (np.abs(step - velocity) <= hardest * max(dt_s, last_s) + 1e-6).all()
            position, velocity, last_s = limiter.position, step, dt_s
            assert ((lower - 1e-9 <= position) & (position <= upper + 1e-9)).all()
            assert min(model.gaps_m(position).values()) > -1e-5
            met.add(limiter.blocked)
    assert met - {""}


def test_far_from_obstacles_commands_are_unchanged():
    targets = [YAM.home + 0.2 * np.sin(6 * DT_S * tick + np.arange(14)) for tick in range(400)]
    guarded, names = play(Limiter(YAM, YAM.home), targets)
    free, _ = play(Limiter(YAM.model_copy(update={"workspace": None}), YAM.home), targets)
    assert np.array_equal(guarded, free)
    assert set(names) == {""}


def test_a_hand_pushed_into_the_table_lands_above_its_target_and_rests():
    targets = [reaching([0.35, 0.05, max(0.1 - 0.3 * DT_S * tick, -0.03)]) for tick in range(300)]
    limiter = Limiter(YAM, targets[0])
    path, names = play(limiter, targets)
    tips = tips_m(path)
    assert tips[-1] == pytest.approx([0.35, 0.05, 0.0005], abs=0.002)
    assert np.diff(tips[:, 2]).max() < 2e-5  # no bounce
    assert np.abs(limiter.velocity).max() < 1e-3
    assert (names[0], names[-1]) == ("", "table")


@pytest.mark.parametrize("depth_m", [-0.003, 0.003, 0.03])
@pytest.mark.parametrize("noise_rad", [0, 2 * np.pi / 4096])
def test_a_hand_glides_along_the_table(depth_m, noise_rad):
    # Circles at 0.4 m/s, as a leader's encoders would report them.
    angles = 4 * DT_S * np.arange(600)
    wanted_m = np.stack([0.33 + 0.1 * np.cos(angles), 0.1 * np.sin(angles), np.full(600, -depth_m)], axis=1)
    targets = np.array([reaching(tip_m) for tip_m in wanted_m])
    if noise_rad:
        targets = np.round(targets / noise_rad) * noise_rad
    tips = tips_m(play(Limiter(YAM, reaching([0.43, 0, 0.01])), targets)[0])[120:]
    assert np.abs(tips - wanted_m[120:])[:, :2].max() < 0.005
    assert np.abs(tips[:, 2] - max(-depth_m, 0)).max() < 0.003
    assert np.linalg.norm(np.diff(tips, axis=0), axis=1).min() / DT_S > 0.3  # it never catches


def test_arms_pressed_into_anything_come_to_rest_without_buzzing():
    limiter, rng = Limiter(changed(YAM, boxes=[POST]), YAM.home), np.random.default_rng(5)
    for _ in range(8):
        left_m = rng.uniform([0.15, -0.45, -0.08], [0.45, 0.3, 0.2])
        path, _ = play(limiter, [reaching(left_m, rng.uniform([0.15, -0.2, -0.08], [0.45, 0.45, 0.2]))] * 480)
        assert np.abs(np.diff(path[-10:], 2, axis=0)).max() / DT_S**2 < 1


def test_an_arm_resting_on_the_table_leaves_its_gripper_and_the_other_arm_free():
    targets = np.array([reaching([0.35, 0, -0.05])] * 400)
    targets[:, 7:13] += 0.2 * np.sin(6 * DT_S * np.arange(400))[:, None]
    targets[200:, 6] = 0
    guarded, names = play(Limiter(YAM, YAM.home), targets)
    free, _ = play(Limiter(YAM.model_copy(update={"workspace": None}), YAM.home), targets)
    assert np.array_equal(guarded[:, 7:], free[:, 7:])
    assert guarded[:, 6] == pytest.approx(free[:, 6], abs=0.01)
    assert names[-1] == "table"


def test_an_arm_stops_at_the_other_without_pushing_it_and_can_leave():
    start = reaching([0.25, 0, 0.1], [0.25, 0.31, 0.1])
    limiter = Limiter(YAM, start)
    path, names = play(limiter, [reaching([0.25, -0.31, 0.1], [0.25, 0.31, 0.1])] * 400)
    assert names[-1] == "right arm"
    assert 0 < RigModel(YAM).gaps_m(path[-1])["left arm", "right arm"] < 0.003
    assert np.abs(path[:, 7:] - start[7:]).max() < 1e-9
    assert play(limiter, [start] * 300)[0][-1] == pytest.approx(start, abs=1e-6)


def test_fingers_can_meet_for_a_handover():
    target = YAM.home
    for start, sign in ((0, -1), (7, 1)):
        target[start : start + 7] = [sign * np.pi / 2, 0.35, 0.35, 0, 0, 0, 0.5]
    target[5] = np.pi / 2
    arms = [
        arm.model_dump() | {"base_m": [0, np.sign(arm.base_m[1]) * 0.26, 0]} for arm in YAM.workspace.arms
    ]
    robot = changed(YAM, arms=arms)
    model = RigModel(robot)
    left, right = (model.point_m(target, f"{side}_joint6", TIP_M) for side in ("left", "right"))
    assert right[1] - left[1] > 0.015  # the fingers overlap
    start = target.copy()
    start[[1, 2, 8, 9]] = 0
    assert play(Limiter(robot, start), [target] * 300)[0][-1] == pytest.approx(target, abs=1e-6)


def test_a_box_is_named_and_never_crossed():
    robot = changed(YAM, boxes=[POST])
    path, names = play(Limiter(robot, YAM.home), [reaching([0.35, 0.3, 0.1])] * 400)
    assert names[-1] == "post"
    assert min(RigModel(robot).gaps_m(path[-1]).values()) > 0


def test_a_pose_found_inside_stays_put_goes_no_deeper_and_moves_out():
    found, model = reaching([0.35, 0, -0.02]), RigModel(YAM)
    limiter, depth_m = Limiter(YAM, found), model.gaps_m(found)["left arm", "table"]
    assert np.array_equal(play(limiter, [found] * 20)[0][-1], found)
    deeper = [reaching([0.35, 0, -0.1])] * 200
    assert min(model.gaps_m(pose)["left arm", "table"] for pose in play(limiter, deeper)[0]) > depth_m - 0.002
    assert play(limiter, [YAM.home] * 300)[0][-1] == pytest.approx(YAM.home, abs=1e-6)
    assert min(model.gaps_m(pose)["left arm", "table"] for pose in play(limiter, deeper)[0]) > 0


def test_the_shipped_yam_gets_from_park_to_home_and_back_unhindered():
    park = np.array([joint.home if joint.park is None else joint.park for joint in YAM.joints])
    limiter = Limiter(YAM, park)
    for goal in (YAM.home, park):
        for _ in range(1000):
            limiter.follow(goal, goal, DT_S, 0.15)
            assert not limiter.blocked
        assert limiter.position == pytest.approx(goal, abs=1e-6)


def test_a_home_inside_an_obstacle_is_refused():
    with pytest.raises(KemoError, match=r"at home, the left arm is 0\.\d+ m inside the table"):
        Limiter(changed(YAM, table_height_m=0.2), YAM.home)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gripper: left_gripper", "gripper: left_griper", "did you mean 'left_gripper'"),
        ("gripper: right_gripper", "gripper: left_gripper", "'left_gripper' is used twice"),
        ("      gripper: left_gripper\n", "", "needs a gripper"),
        ("left_joint5, left_joint6]", "left_joint5]", "5 joints need as many links"),
        ("axis: [1, 0, 0]", "axis: [0, 0, 0]", "axis needs a direction"),
        ("table_height_m", "table_height", "did you mean 'table_height_m'"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    path = tmp_path / "rig.yaml"
    path.write_text(YAM_FILE.read_text().replace(old, new))
    with pytest.raises((FileError, KemoError), match=message):
        Limiter(Robot.load(path), YAM.home)


def test_without_a_workspace_numba_is_not_loaded():
    code = (
        "import sys; from kemo_ros.control.limiter import *; robot = Robot.load();"
        "Limiter(robot, robot.home).brake(0.01); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
