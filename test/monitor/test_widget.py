"""The widget, offscreen, against the live graph."""

import os
import signal
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
from fakes.graph import PATIENCE_S, Graph, topics
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from kemo_ros.control.episode import Phase
from kemo_ros.monitor import screen
from kemo_ros.monitor.panels.banner import state
from kemo_ros.monitor.widget import Monitor


@pytest.fixture
def until(application):
    def wait(condition):
        deadline_s = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            assert time.monotonic() < deadline_s
            application.processEvents()
            time.sleep(0.01)
        return result

    return wait


@contextmanager
def opened(namespace):
    monitor = Monitor(namespace)
    monitor.show()
    monitor.activateWindow()
    try:
        yield monitor
    finally:
        monitor.shutdown()
        monitor.close()


def badge_is(monitor, colour):
    return monitor.display.grab().toImage().pixelColor(8, 8).name() == colour


def test_a_recorded_rollout_from_mid_episode_to_its_end(tmp_path, until, monkeypatch, caplog):
    with ExitStack() as stack:
        graph = stack.enter_context(Graph("rollout", "--seed", 1000, "--episodes", 9, "--out", tmp_path))
        banks = graph.listen(topics.MEMORY)
        graph.until(lambda: banks and len(banks[-1].keyframe_ids) >= 3)
        graph.insist("stop")
        monitor = stack.enter_context(opened(graph.namespace))
        view, buttons, said = monitor.link.view, monitor.controls.buttons, monitor.controls.outcome.text

        def click(name):
            until(lambda: buttons[name].isEnabled() and view().live)
            QTest.mouseClick(buttons[name], Qt.LeftButton)

        # Opened mid-episode: all of this was published before it existed.
        until(lambda: [0, *(it.id for it in view().bank if it.candidate)] == list(banks[-1].keyframe_ids))
        until(lambda: all(len(slot.images) == 3 for slot in view().bank) and view().gate)
        assert view().bank[1].candidate.number == 1
        assert view().bank[1].candidate.time_s == pytest.approx(view().bank[1].id / 30, abs=0.05)
        assert view().bank[1].attention > 0
        until(lambda: len(view().trace) > 30)
        cameras = ["left_wrist", "overhead", "right_wrist"]
        until(lambda: [camera.name for camera in view().cameras if not camera.silent_s] == cameras)
        until(lambda: "controller" in view().nodes)  # a node reports once a second
        until(lambda: buttons["save"].isVisible() and "ticks_hz" in view().nodes["controller"].figures)
        until(lambda: state(view())[0] == "STOPPED" and badge_is(monitor, state(view())[1]))

        for key in (Qt.Key_Space, Qt.Key_Tab, Qt.Key_Space, Qt.Key_Return):
            QTest.keyClick(monitor.windowHandle(), key)
        assert monitor.link.requests.outcome()[1] == ""
        click("reset")
        until(lambda: said() == "reset refused: save or discard the open episode first")

        # With drawing stuck and the supervisor frozen, the stop still goes out, and says how it fared.
        release, supervisor = threading.Event(), graph.nodes()["supervisor"]
        draw = screen.render
        monkeypatch.setattr(screen, "render", lambda *arguments: release.wait() and draw(*arguments))
        with ExitStack() as frozen:
            frozen.callback(release.set)
            os.kill(supervisor, signal.SIGSTOP)
            frozen.callback(os.kill, supervisor, signal.SIGCONT)
            until(lambda: monitor.display.stalled and not buttons["start"].isEnabled())
            QTest.mousePress(buttons["estop"], Qt.LeftButton)
            until(lambda: said() == "EMERGENCY STOP NOT ACKNOWLEDGED. Use the hardware stop.")
        QTest.mouseRelease(buttons["estop"], Qt.LeftButton)
        graph.until_episode(phase=Phase.ESTOP)
        until(lambda: "NOT ACKNOWLEDGED" not in said())

        click("discard")
        until(lambda: view().episode.verdict)
        first_id = view().episode.id
        click("reset")
        until(lambda: view().episode.id > first_id and state(view())[0] == "RECORDING")
        QTest.keyClick(monitor.windowHandle(), Qt.Key_Escape)
        graph.until_episode(phase=Phase.ESTOP)

        graph.interrupt()
        until(lambda: state(view())[0] == "NO SIGNAL" and badge_is(monitor, state(view())[1]))
        until(lambda: all(camera.silent_s for camera in view().cameras))
    assert not caplog.records  # where an error in drawing would go


def test_with_no_graph_only_stops_can_be_pressed(until):
    with opened("nobody_here") as monitor:
        buttons = monitor.controls.buttons
        assert {name for name, button in buttons.items() if button.isEnabled()} == {"stop", "estop"}
        assert state(monitor.link.view())[0] == "NO GRAPH"
        monitor.link.requests.send("start")
        until(lambda: monitor.controls.outcome.text() == "start not sent: the supervisor is silent")
        assert monitor.controls.outcome.textFormat() == Qt.PlainText
