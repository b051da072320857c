import math

import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from qtpy.QtCore import QSize
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image

from kemo_ros import msg
from kemo_ros.monitor.board import Board
from kemo_ros.monitor.dashboard import render
from kemo_ros.monitor.panels.health import losses
from kemo_ros.monitor.panels.saliency import axis_floor
from kemo_ros.monitor.view import Level
from kemo_ros.nodes.convert import time_msg


def begin(board, episode_id, now_s, **fields):
    board.on_episode(msg.Episode(id=episode_id, start=time_msg(10**9), **fields), now_s)
    board.on_status(msg.NodeStatus(node="supervisor"), now_s)


def test_another_graph_leaves_nothing_of_the_last():
    board = Board("/kemo")
    begin(board, 1, 0)
    board.on_status(msg.NodeStatus(node="recorder"), 0)
    board.on_frame("top", b"", 0)
    board.on_news(msg.Keyframe(episode_id=1, id=5), 0)
    dead = board.view(9)
    assert (dead.live, dead.nodes["recorder"].level, dead.cameras[0].silent_s) == (False, Level.FAULT, 9)
    board.on_news(msg.Keyframe(episode_id=70, id=3), 10)  # ahead of its episode
    begin(board, 70, 10)
    board.on_news(msg.Keyframe(episode_id=1, id=9), 10)
    view = board.view(10)
    assert (view.live, view.recording, view.cameras) == (True, False, [])
    assert [slot.id for slot in view.bank] == [3]


def test_attention_follows_ids_and_repeated_events_count_once():
    board = Board("/kemo")
    begin(board, 1, 0)
    for step in (10, 20, 30, 40) * 2:
        board.on_news(msg.Event(episode_id=1, step=step, confirmed_step=step + 2, accepted=step != 20), 0)
    board.on_news(msg.Memory(episode_id=1, keyframe_ids=[30, 40]), 0)
    board.on_news(msg.ActionChunk(episode_id=1, keyframe_ids=[10, 30], attention=[0.25, 0.75]), 0)
    view = board.view(0)
    assert [candidate.number for candidate in view.candidates] == [1, None, 2, 3]
    assert [(slot.candidate.number, slot.attention) for slot in view.bank] == [(2, 0.75), (3, None)]


def test_the_policys_phrases_and_progress_are_drawn(application):
    def shown(**told):
        board = Board("/kemo")
        begin(board, 1, 0)
        board.on_news(msg.ActionChunk(episode_id=1, **told), 0)
        return (view := board.view(0)).progress, render(view, QSize(900, 560), 1.0)

    plain, started, named = shown(), shown(progress=0.0), shown(phrases=["left gripper fell"])
    assert (plain[0], started[0]) == (None, 0)
    assert started[1] != plain[1] != named[1]


def test_figures_are_this_graphs_and_expire():
    board = Board("/kemo")
    for name, rate in (("/kemo/sim", "30"), ("/kemo/other/sim", "7")):
        status = DiagnosticStatus(name=name, values=[KeyValue(key="steps_hz", value=rate)])
        board.on_diagnostics(DiagnosticArray(status=[status]), 0)
    board.on_status(msg.NodeStatus(node="sim"), 5)
    assert [board.view(now_s).nodes["sim"].figures for now_s in (1, 5)] == [{"steps_hz": "30"}, {}]


def test_only_losses_are_remarked_on():
    figures = {"ticks": "9", "top_frames": "9", "gaps": "0", "speed": "1.0", "starved_ticks": "4"}
    assert losses(figures) == "starved ticks 4"


@pytest.mark.parametrize(("values", "floor"), [([], 0), ([1], 0.99), ([0.945, 1], 0.94), ([0.23, 0.9], 0.2)])
def test_the_axis_fits_either_detector(values, floor):
    assert axis_floor(values) == pytest.approx(floor)


def test_markup_is_drawn_as_text_and_odd_messages_are_survived(application):
    def picture(instruction):
        board = Board("/kemo")
        begin(board, 1, 0, instruction=instruction)
        short = Image(width=640, height=480, step=1920, encoding="rgb8", data=b"123")
        board.on_frame("top", serialize_message(short), 0)
        board.on_news(msg.Saliency(episode_id=1, saliency=math.nan), 0)
        rejected = msg.Event(episode_id=1, saliency=0.5, visual_change=math.nan, reason="too soon")
        rejected.header.stamp = time_msg(2 * 10**9)
        board.on_news(rejected, 0)
        board.on_news(msg.Memory(episode_id=1, keyframe_ids=list(range(256))), 0)
        return render(board.view(0), QSize(900, 560), 2.0)

    assert picture("cup") == picture("cup") != picture("<span>cup</span>")
    assert picture("cup") != picture("<b></b>cup")


def test_an_early_keyframe_keeps_its_picture_while_the_memory_holds_it():
    board, images = Board("/kemo"), [Image(width=1)]
    begin(board, 1, 0)
    board.on_news(msg.Keyframe(episode_id=1, id=9, sampled=True, images=images), 0)
    board.on_news(msg.Keyframe(episode_id=1, id=4, images=images), 0)  # confirmed after that step
    board.on_news(msg.Memory(episode_id=1, keyframe_ids=[4, 9]), 0)
    for step in range(10, 200):
        board.on_news(msg.Keyframe(episode_id=1, id=step), 0)
    assert [(slot.id, len(slot.images)) for slot in board.view(0).bank] == [(4, 1), (9, 1)]
