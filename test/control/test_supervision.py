import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kemo_ros.control.episode import Phase, Verdict
from kemo_ros.control.supervision import Heartbeat, Rules, Supervision
from kemo_ros.errors import KemoError

REQUESTS = ("start", "stop", "reset", "home", "estop", "save", "discard", "redo", "takeover")


class Graph:
    """Two obedient nodes, on a real robot unless told otherwise."""

    def __init__(self, **rules):
        off = dict.fromkeys(
            ("unattended", "demonstrating", "recording", "can_take_over", "home_between"), False
        )
        rules = off | {"episodes": None, "seconds": None, "silence_s": 1.0} | rules
        self.state = Supervision(Rules(nodes=("camera", "arms"), **rules), first_id=7)
        self.now_s, self.trouble, self.silent, self.busy, self.seen = 1.0, {}, set(), set(), []

    def wait(self, seconds=1.0):
        for _ in range(round(seconds * 10)):
            self.now_s += 0.1
            for node in {"camera", "arms"} - self.silent:
                revision = self.state.episode.revision - (node in self.busy)
                problem, fault = self.trouble.get(node, ("", False))
                self.state.hear(
                    node, Heartbeat(revision, problem, fault, round(self.now_s * 1e9), self.now_s)
                )
            self.state.update(self.now_s)
            self.seen.append(self.state.episode)
        return self.state.episode

    def ask(self, *requests):
        for request in requests:
            self.wait()
            getattr(self.state, request)()
        return self.wait()


def recording(**rules):
    return Graph(demonstrating=True, recording=True, **rules)


def test_a_real_robot_waits_for_start_and_a_simulated_one_only_for_its_nodes():
    assert Graph().wait(5).phase == Phase.WAITING
    simulated = Graph(unattended=True)
    simulated.trouble["camera"] = ("warming up", False)
    assert simulated.wait(5).phase == Phase.WAITING
    simulated.trouble.clear()
    assert simulated.wait().phase == Phase.RUNNING


def test_a_refused_start_names_the_node_and_is_not_remembered():
    graph = Graph()
    graph.trouble["camera"] = ("slow", False)
    with pytest.raises(KemoError, match="camera: slow"):
        graph.ask("start")
    graph.trouble.clear()
    assert graph.wait(5).phase == Phase.WAITING


@pytest.mark.parametrize("unattended", [False, True])
def test_a_silent_node_stops_the_arms_and_only_a_simulation_resumes_by_itself(unattended):
    graph = Graph(unattended=unattended)
    first = graph.wait() if unattended else graph.ask("start")
    graph.silent.add("arms")
    stopped = graph.wait(1.3)
    assert (stopped.phase, stopped.problem) == (Phase.STOPPED, "arms: has gone silent")
    graph.silent.clear()
    assert graph.wait().phase == (Phase.RUNNING if unattended else Phase.STOPPED)
    resumed = graph.wait() if unattended else graph.ask("start")
    assert (resumed.phase, resumed.id, resumed.start_ns) == (Phase.RUNNING, first.id, first.start_ns)


def test_a_slow_camera_does_not_end_a_demonstration():
    graph = recording()
    graph.ask("start")
    graph.trouble["camera"] = ("slow", False)
    assert (graph.wait().phase, graph.wait().problem) == (Phase.RUNNING, "camera: slow")


def test_recording_begins_only_once_the_followers_have_reached_the_leaders():
    graph = recording()
    graph.wait()
    graph.state.start()
    graph.wait(0.1)
    graph.busy.add("arms")
    assert (graph.wait(3).teleop, graph.wait().phase) == (True, Phase.WAITING)
    graph.busy.clear()
    assert graph.wait().phase == Phase.RUNNING


def test_only_saved_episodes_count_and_the_leaders_keep_the_arms_between_them():
    graph = recording(episodes=2)
    between = graph.ask("start", "save", "start", "discard")
    assert (between.index, between.id, between.teleop, between.last) == (1, 9, True, False)
    assert graph.ask("start", "redo").phase == Phase.RUNNING
    last = graph.ask("save")
    assert (last.last, last.moving) == (True, False)


@pytest.mark.parametrize("halt", ["stop", "estop"])
def test_a_stopped_demonstration_waits_for_its_verdict(halt):
    graph = recording()
    graph.ask("start", halt)
    for request in ("start", "reset"):
        with pytest.raises(KemoError):
            graph.ask(request)
    saved = graph.ask("save")
    assert saved.index == 1 if halt == "stop" else saved.verdict == Verdict.KEEP
    assert not graph.wait().moving


def test_the_arms_go_home_between_episodes_but_not_after_a_stop():
    for requests, homed in ((("start", "save"), True), (("start", "stop", "save"), False)):
        graph = recording(home_between=True)
        assert graph.ask(*requests).phase == Phase.WAITING
        assert any(episode.phase == Phase.HOMING for episode in graph.seen) == homed


def test_an_episode_is_kept_at_its_time_limit():
    graph = recording(seconds=3.0)
    graph.ask("start")
    assert (graph.wait(1).index, graph.wait(2).index) == (0, 1)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.fixed_dictionaries(
        dict.fromkeys(("unattended", "demonstrating", "recording", "home_between"), st.booleans())
    ),
    st.lists(st.tuples(st.sampled_from(REQUESTS), st.sampled_from([0, 0.1, 0.5])), max_size=15),
)
def test_nothing_moves_between_an_emergency_stop_and_a_reset_nor_after_a_stop(rules, requests):
    graph, latched, stopped = Graph(can_take_over=not rules["demonstrating"], **rules), False, False
    graph.wait()
    for request, pause_s in requests:
        try:
            getattr(graph.state, request)()
        except KemoError:
            continue
        latched = request == "estop" or (latched and request != "reset")
        stopped = request in ("stop", "estop") or (stopped and request not in ("start", "home"))
        episode = graph.wait(pause_s)
        assert (episode.phase == Phase.ESTOP) == latched
        assert not (episode.moving and (latched or (stopped and not rules["unattended"])))


def test_the_arms_cannot_be_sent_home_before_every_node_is_up():
    graph = Graph()
    graph.silent.add("arms")
    with pytest.raises(KemoError, match="arms: starting"):
        graph.ask("home")


def test_no_episode_starts_before_the_first_frame():
    state = Graph(unattended=True).state
    for frame_ns, phase in ((0, Phase.WAITING), (5, Phase.RUNNING)):
        for node in ("camera", "arms"):
            state.hear(node, Heartbeat(state.episode.revision, "", False, frame_ns, 1.0))
        state.update(1.0)
        assert (state.episode.phase, state.episode.start_ns) == (phase, frame_ns)
