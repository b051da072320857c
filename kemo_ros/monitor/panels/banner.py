"""The episode's phase, instruction and progress."""

import math

from qtpy.QtCore import QRectF

from kemo_ros.control.episode import Phase
from kemo_ros.monitor import canvas as c
from kemo_ros.monitor.view import View

_PHASES = {
    Phase.WAITING: ("WAITING", c.MUTED),
    Phase.RUNNING: ("RUNNING", c.GREEN),
    Phase.STOPPED: ("STOPPED", c.AMBER),
    Phase.HOMING: ("GOING HOME", c.BLUE),
    Phase.ESTOP: ("EMERGENCY STOP", c.RED),
}
_STATE_PX, _PROGRESS_PX = 190, 330


def state(view: View) -> tuple[str, str]:
    """In a word, with its colour."""
    episode = view.episode
    if not view.live:
        return "NO GRAPH" if math.isinf(view.silent_s) else "NO SIGNAL", c.RED
    if view.taken_over:
        return "TAKEN OVER", c.VIOLET
    if episode.phase == Phase.RUNNING and view.recording:
        return "RECORDING", c.GREEN
    if episode.teleop and episode.phase != Phase.RUNNING:
        return "LEADERS ACTIVE", c.VIOLET
    return _PHASES[Phase(episode.phase)]


def draw(canvas: c.Canvas, area: QRectF, view: View) -> None:
    episode, (word, colour) = view.episode, state(view)
    canvas.box(area, c.PANEL)
    badge = QRectF(area.left(), area.top(), _STATE_PX, area.height())
    canvas.box(badge, colour)
    canvas.text(badge, word, c.WELL, 17, bold=True, align=c.CENTRE)
    words = area.adjusted(_STATE_PX + 16, 6, -c.PAD_PX, -6)
    if not view.live:
        canvas.text(words, _silence(view), c.RED, 16, bold=True)
        return
    if view.task.stage_count:
        _draw_progress(canvas, words.adjusted(words.width() - _PROGRESS_PX + 2 * c.PAD_PX, 0, 0, 0), view)
        words.adjust(0, 0, -_PROGRESS_PX, 0)
    title = f"Episode {episode.index + 1}"
    canvas.text(c.row(words, 0, 24), episode.instruction or title, size_px=17, bold=True)
    if episode.problem:
        canvas.text(c.row(words, 24, 20), episode.problem, c.AMBER)
    else:
        canvas.text(
            c.row(words, 24, 20), f"{view.namespace} · {title.lower()} · {view.time_s:.1f} s", c.MUTED
        )


def _silence(view: View) -> str:
    if math.isinf(view.silent_s):
        return f"Waiting for a graph in {view.namespace}"
    if view.episode.last:
        return f"The run in {view.namespace} has ended. Waiting for another."
    return f"Nothing from {view.namespace}/supervisor for {view.silent_s:.0f} s. The arms' state is unknown."


def _draw_progress(canvas: c.Canvas, area: QRectF, view: View) -> None:
    task = view.task
    done = len(task.stages)
    words = task.failure or f"{done} of {task.stage_count} stages" + (f": {task.stages[-1]}" if done else "")
    canvas.text(c.row(area, 0, 24), words, c.RED if task.failure else c.TEXT)
    for index, cell in enumerate(c.columns(c.row(area, 30, 7), task.stage_count)):
        canvas.bar(cell, index < done, c.GREEN)
