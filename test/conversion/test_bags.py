import sqlite3
from contextlib import closing

import numpy as np
import pytest
from fakes.recordings import array_commands, assert_shows, camera, fingerprint, images_of, joints, write_bag

from kemo_ros.conversion.sampling import choose
from kemo_ros.data.dataset import Dataset
from kemo_ros.step import JOINTS, StepSampler

TIMES_S = np.arange(21)[:, None] / 10


def first_episode(root):
    dataset = Dataset(root)
    return dataset, dataset.joints(dataset.episodes[0]), dataset.actions(dataset.episodes[0])


@pytest.mark.parametrize(
    ("storage", "encoding"), [("MCAP", "rgb8"), ("MCAP", "jpeg"), ("SQLITE3", "bgr8"), ("SQLITE3", "png")]
)
def test_topics_at_differing_rates_are_sampled_by_capture_time(data, tmp_path, out, storage, encoding):
    streams = joints("/joint_states"), joints("/joint_commands", 50, "ba", offset=5, delay_s=0.1)
    bag = write_bag(tmp_path / "bag", *streams, camera("/top/color/image_raw", 10, encoding), storage=storage)
    before = fingerprint(bag)
    data.convert(bag, out, "--instruction", "fold")
    dataset, state, action = first_episode(out)
    assert (dataset.rate_hz, list(dataset.cameras), dataset.episodes[0].instruction) == (10, ["top"], "fold")
    np.testing.assert_allclose(state, TIMES_S + np.array([0, 1]), atol=1e-6)
    np.testing.assert_allclose(action, TIMES_S + np.array([5, 6]), atol=1e-6)
    assert_shows(images_of(out)[:, 0], range(21))
    assert data.check(out) == []
    assert fingerprint(bag) == before


@pytest.mark.parametrize("seed", range(5))
def test_each_stream_alone_gives_the_steps_of_the_live_sampler(seed):
    random, stamps = np.random.default_rng(seed), {}
    for name, rate_hz in ((JOINTS, 200), ("slow", 13), ("fast", 61)):
        gaps_s = random.uniform(0.5, 1.5, 8 * rate_hz) / rate_hz
        gaps_s[len(gaps_s) // 3] = 1.5 if name == "slow" else 0.2
        stamps[name] = (np.cumsum(gaps_s) * 1e9).astype(int).tolist()
    live = StepSampler(list(stamps), 30)
    live.start(start_ns := 10**8)
    arrivals = sorted((it, name, index) for name, own in stamps.items() for index, it in enumerate(own))
    steps = [step for it, name, index in arrivals for step in live.add(name, it, index)][:200]
    for name, own in stamps.items():
        assert choose(own, name != JOINTS, start_ns, 200, 30).tolist() == [
            it.samples[name].value for it in steps
        ]


def test_a_folder_of_bags_is_numbered_naturally_and_joints_match_by_name(data, tmp_path, out):
    for number, names in ((2, "ab"), (10, "ba"), (3, "xy")):
        write_bag(
            tmp_path / f"fold_towel/episode_{number}", joints("/joint_states", names=names, offset=number)
        )
    assert "episode_3: it has joints that the first bag lacks: x, y" in data.refusal(
        "convert", tmp_path / "fold_towel", out
    )
    notes = data.convert(tmp_path / "fold_towel", out, "--exclude", 3)
    assert "each action is the next step's joints" in notes
    dataset, state, action = first_episode(out)
    assert [dataset.joints(it)[0].tolist() for it in dataset.episodes] == [[2, 3], [10, 11]]
    assert dataset.episodes[0].instruction == "fold towel"
    np.testing.assert_array_equal(action[:-1], state[1:])


def test_two_arms_must_be_named_and_are_then_told_apart(data, tmp_path, out):
    bag = write_bag(
        tmp_path / "bag", joints("/left/joint_states"), joints("/right/joint_states", 40, offset=7)
    )
    assert "--joints, once for each; it has /left/joint_states, /right" in data.refusal("convert", bag, out)
    assert "did you mean '/left/joint_states'" in data.refusal("convert", bag, out, "--joints", "/left/joint")
    data.convert(bag, out, "--joints", "/right/joint_states", "--joints", "left/joint_states", "--fps", 10)
    dataset, state, _ = first_episode(out)
    assert dataset.joint_names == ("right/a", "right/b", "left/a", "left/b")
    np.testing.assert_allclose(state, TIMES_S + np.array([7, 8, 0, 1]), atol=1e-6)


def test_an_arm_and_a_gripper_may_share_a_topic(data, tmp_path, out):
    bag = write_bag(tmp_path / "bag", joints("/joint_states"), joints("/joint_states", 20, "g"))
    data.convert(bag, out, "--fps", 10)
    np.testing.assert_allclose(first_episode(out)[1], TIMES_S + np.array([0, 1, 6]), atol=1e-6)


@pytest.mark.parametrize("commands", [array_commands("/arm/commands"), joints("/cmd", stamped=False)])
def test_commands_without_stamps_go_by_time_of_receipt(data, tmp_path, out, commands):
    notes = data.convert(write_bag(tmp_path / "bag", joints("/joint_states"), commands), out, "--fps", 10)
    assert "lacks header stamps" in notes
    np.testing.assert_allclose(first_episode(out)[2][:, :1], TIMES_S, atol=1e-6)


def test_a_command_sent_only_once_goes_by_its_time_of_receipt(data, tmp_path, out):
    once = list(array_commands("/gripper/commands"))[25:26]
    data.convert(write_bag(tmp_path / "bag", joints("/joint_states"), once), out, "--fps", 10)
    _, state, action = first_episode(out)
    np.testing.assert_allclose(state[:, :1], TIMES_S[5:], atol=1e-6)
    np.testing.assert_allclose(action, 0.5)


def test_a_bag_of_our_whole_graph_takes_the_commands_that_were_sent(data, tmp_path, out):
    states = joints("/kemo/joint_states"), joints("/kemo/leader/joint_states", offset=3)
    commands = joints("/kemo/joint_commands", offset=5), joints("/kemo/held_command", span_s=(0, 0))
    notes = data.convert(write_bag(tmp_path / "bag", *states, *commands), out, "--fps", 10)
    assert "left out: /kemo/held_command" in notes
    np.testing.assert_allclose(first_episode(out)[2], TIMES_S + np.array([5, 6]), atol=1e-6)


def test_drops_cuts_odd_sizes_and_unused_topics_are_named(data, tmp_path, out):
    frames = [*range(5), *range(8, 13)]
    wrist = camera("/kemo/cameras/wrist/image_raw", size_px=(65, 48), frames=frames)
    others = camera("/kemo/cameras/wrist/image_policy"), camera("/wrist/depth/image_raw", encoding="16UC1")
    notes = data.convert(write_bag(tmp_path / "bag", joints("/kemo/joint_states"), wrist, *others), out)
    for part in (
        "no fresh frame",
        "0.8 s are cut from the end",
        "last row or column",
        "image_policy, /wrist/d",
    ):
        assert part in notes
    assert_shows(images_of(out)[:, 0], [0, 1, 2, 3, 4, 4, 4, 4, *range(8, 13)])
    assert [problem[:2] for problem in data.check(out)] == [(0, "dropped-frames")]


def test_a_bare_humble_database_without_definitions_is_read(data, tmp_path, out):
    file = write_bag(tmp_path / "bag", joints("/joint_states"), storage="SQLITE3") / "bag.db3"
    with closing(sqlite3.connect(file)) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    data.convert(file, out)
    assert len(first_episode(out)[1]) == 101


@pytest.mark.parametrize(
    ("streams", "cause"),
    [
        ([camera("/top/image_raw")], "no topic is plainly the joints"),
        ([joints("/j", span_s=(5, 6)), camera("/top/image_raw")], "/top/image_raw ends before /j begins"),
        ([joints("/j"), camera("/top/image_raw", encoding="bayer")], "unknown image encoding 'bayer'"),
        ([joints("/j"), camera("/top/image_raw"), camera("/top/image_rect")], "may be one camera"),
        ([joints("/j", offset=np.nan)], "is not finite at frame 0"),
        ([joints("/j"), joints("/j", delay_s=3)], "jump back in time"),
        ([joints("/j"), joints("/j", span_s=(10**6, 10**6))], "the limit is 1800 s"),
    ],
)
def test_a_bag_that_cannot_be_an_episode_is_refused(data, tmp_path, out, streams, cause):
    assert cause in data.refusal("convert", write_bag(tmp_path / "bag", *streams), out)
    assert [path.name for path in tmp_path.iterdir()] == ["bag"]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_bag_cut_short_is_named(data, tmp_path, out, storage):
    (file,) = write_bag(tmp_path / "bag", joints("/j"), camera("/c"), storage=storage).glob("bag.*")
    file.write_bytes(file.read_bytes()[:100_000])
    assert "bag: is not a readable bag" in data.refusal("convert", tmp_path / "bag", out)
