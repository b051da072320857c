import base64
import json
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from fakes.demonstrations import ARM, NAMES, pick_and_place, unnamed, write_dataset
from fakes.tiny_training import kemo, refusal

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.layout import ACTION, CAPTURE_TIME, STATE
from kemo_ros.data.schema import Schema
from kemo_ros.data.writer import DatasetWriter

EPISODES = [pick_and_place(seed) for seed in range(3)]
KEYFRAMES = [94, 217]


@pytest.fixture
def events(capsys):
    def run(*arguments):
        capsys.readouterr()
        assert kemo("events", *arguments, "--json") == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["episodes"]

    return run


@pytest.fixture
def demos(tmp_path):
    return write_dataset(tmp_path / "demos", EPISODES)


@pytest.fixture
def labels(demos, events, tmp_path):
    events(demos, "--save-labels", tmp_path / "labels.txt")
    return tmp_path / "labels.txt"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, wanted, attribute):
        return [attributes[attribute] for tag, attributes in self.tags if tag == wanted]


def test_one_episode_is_labelled_as_it_is_among_all(demos, events, capsys):
    rows = events(demos)
    assert [(row["index"], row["keyframes"]) for row in rows] == [(index, KEYFRAMES) for index in range(3)]
    assert [one["reason"] for one in rows[0]["candidates"] if one["accepted"]] == [
        "gripper fell",
        "gripper rose",
    ]
    assert events(demos, "--episode", 1) == rows[1:2]
    assert kemo("events", demos, "--episode", 1) == 0
    assert capsys.readouterr().out == "episode 1: keyframes at 3.1, 7.2 s\n"


@pytest.mark.parametrize(("names", "action_names"), [(ARM, NAMES), (unnamed(6), unnamed(7))])
def test_a_gripper_that_only_the_action_holds_is_used(tmp_path, events, names, action_names):
    episodes = [(joints[:, :6], actions) for joints, actions in EPISODES]
    for row in events(write_dataset(tmp_path, episodes, names, action_names)):
        assert row["keyframes"] == pytest.approx([96, 216], abs=3)


def test_each_commanded_switch_in_a_real_recording_is_a_keyframe(shared_data, events):
    dataset = Dataset(shared_data / "cr5-banana")
    switches = [np.flatnonzero(np.diff(dataset.actions(episode)[:, 6])) + 1 for episode in dataset.episodes]
    assert [row["keyframes"] for row in events(dataset.root, "--no-vision")] == [
        it.tolist() for it in switches
    ]


def test_the_papers_visual_filter_runs_on_a_real_recording(shared_data, events):
    command = (shared_data / "cr5-banana", "--detector", "paper", "--episode", 0)
    (seeing,), (blind,) = events(*command), events(*command, "--no-vision")
    assert [one["step"] for one in seeing["candidates"]] == [one["step"] for one in blind["candidates"]]
    assert len(seeing["candidates"]) > 2
    assert all(one["accepted"] == (one["visual_change"] > 0.05) for one in seeing["candidates"][1:])


@pytest.mark.parametrize("detector", ["auto", "paper"])
@pytest.mark.filterwarnings("error")
def test_a_frozen_recording_yields_none(shared_data, events, detector):
    assert [row["keyframes"] for row in events(shared_data / "so101-frozen", "--detector", detector)] == [
        []
    ] * 6


def test_the_report_shows_odd_episodes_first_with_their_own_frames(tmp_path, events):
    joints, actions = EPISODES[0]
    frozen, stuck, fumbled = np.ones_like(joints), joints.copy(), joints.copy()
    stuck[:, 2], fumbled[140:160, 6] = 0.5, 1
    episodes = [(joints, actions)] * 6 + [(odd, actions) for odd in (fumbled, stuck, frozen)]
    markup = '</h2><script>alert("é")</script><img src=x>'
    demos = write_dataset(
        tmp_path / "<b>demos",
        episodes,
        [*ARM, "<i>gripper"],
        task=markup,
        images=lambda _, frame: np.full((8, 8, 3), frame % 256, np.uint8),
        timestamps=lambda episode: (np.arange(300) + 3 * (episode == 4) * (np.arange(300) > 99)) / 30,
    )
    events(demos, "--no-vision", "--report", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert page.values("section", "id") == [f"episode-{index}" for index in (8, 7, 6, 4, 0, 1, 2, 3, 5)]
    for text in (
        "every joint is frozen",
        "episodes: joint3",
        "too many keyframes: 4, where 2",
        "dropped frames: 3",
    ):
        assert page.text.count(text) == 1
    assert page.text.count(markup) == len(page.values("svg", "viewbox")) == 9
    assert not {"script", "link", "i"} & {tag for tag, _ in page.tags}
    jpegs = [
        base64.b64decode(source.removeprefix("data:image/jpeg;base64,"))
        for source in page.values("img", "src")
    ]
    shades = [cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).mean() for jpeg in jpegs]
    assert shades[-2:] == pytest.approx(KEYFRAMES, abs=0.9)


@pytest.mark.parametrize("detector", ["auto", "paper"])
def test_a_report_needs_neither_cameras_nor_length(tmp_path, events, detector):
    demos = write_dataset(tmp_path / "demos", [EPISODES[0], [rows[:1] for rows in EPISODES[0]]])
    events(demos, "--detector", detector, "--report", tmp_path / "report.html")
    assert Page(tmp_path / "report.html").values("section", "id") == ["episode-1", "episode-0"]


def test_a_report_takes_capture_times_of_the_joints_alone(tmp_path, events):
    joints, actions = EPISODES[0]
    stamps_ns = np.arange(len(joints)) * 33_333_333
    with DatasetWriter(tmp_path / "demos", Schema("arm", 30, NAMES, NAMES, {}, capture_times=True)) as writer:
        writer.add("pick", {STATE: joints, ACTION: actions, CAPTURE_TIME: stamps_ns}, [])
    events(writer.root, "--report", tmp_path / "report.html")
    assert "No episode stands out" in Page(tmp_path / "report.html").text


def test_an_episode_may_not_be_given_twice(demos, labels, capsys):
    labels.write_text(labels.read_text() + labels.read_text().splitlines()[-1])
    assert "line 8: episode 2 is given twice" in refusal(capsys, "events", demos, "--labels", labels)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_corrections_apply_as_an_editor_may_save_them(demos, labels, events, encoding):
    lines = labels.read_text().replace("94 217", "217,\t010, 10  # déplacé", 1).splitlines()[:-1]
    labels.write_bytes("\r\n".join(lines).encode(encoding))
    assert [row["keyframes"] for row in events(demos, "--labels", labels)] == [
        [10, 217],
        KEYFRAMES,
        KEYFRAMES,
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (" 217", " 300", "line 5: '300' is not a frame index from 0 to 299"),
        (" 217", " 7.3", "'7.3' is not a frame index"),
        (" 217", " -1", "'-1' is not a frame index"),
        ("episode 2", "episode 7", "has no episode 7"),
        ("episode 2", "episode 1", "episode 1 was labelled on another recording"),
        ("episode 2", "epsode 2", "line 7: expected a line like"),
        ("detector: auto", "detector: paper", "'detector: paper', but the detector in use is 'auto'"),
        ("format_version: 1", "format_version: 2", "format_version"),
    ],
)
def test_a_wrong_labels_file_is_refused(demos, labels, capsys, old, new, cause):
    labels.write_text(labels.read_text().replace(old, new, 1))
    line = refusal(capsys, "events", demos, "--labels", labels)
    assert str(labels) in line
    assert cause in line


def test_nothing_of_the_users_is_overwritten(demos, labels, capsys):
    before = labels.read_bytes()
    assert "already exists" in refusal(capsys, "events", demos, "--save-labels", labels)
    assert "ends in .html" in refusal(capsys, "events", demos, "--report", labels)
    assert "inside the dataset" in refusal(capsys, "events", demos, "--report", demos / "report.html")
    assert labels.read_bytes() == before
