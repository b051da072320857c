"""Keys, and so foot pedals, as requests to the supervisor."""

import math
import re

from kemo_ros.control.episode import Episode, Phase

# A held pedal repeats its key. Systems wait up to 0.66 s before the first repeat.
_HELD_S = 0.7
_KEYS = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_TOGGLES = (" ", "\n", "b", "\x1b[C")  # b is what most single pedals send
_REQUESTS = {
    "d": "discard",
    "r": "redo",
    "\x1b[D": "redo",
    "s": "stop",
    "h": "home",
    "t": "takeover",
    "n": "reset",
    "e": "estop",
    "\x1b": "estop",
    "q": "quit",
}
SCORING = {"y": "passed", "x": "failed", "u": "undo", "v": "void"}  # for the reporter alone
SCORING_HELP = "scoring: y stage done, x first error, u undo, v void the run; it counts once the episode ends"


def key_help(recording: bool, can_take_over: bool) -> str:
    keys = "space start/save, d discard, r redo" if recording else "space start/stop"
    return (
        f"keys: {keys}, {'t take over, ' * can_take_over}s stop, h home, Esc emergency stop, n reset, q quit"
    )


class Keys:
    def __init__(self, recording: bool) -> None:
        self._recording = recording
        self._last = ("", -math.inf)

    def requests(self, typed: str, episode: Episode, now_s: float) -> list[str]:
        requests = []
        for key in _KEYS.findall(typed):
            key = key.lower() if len(key) == 1 else key  # noqa: PLW2901 (Caps Lock must not disarm a stop)
            held = key == self._last[0] and now_s - self._last[1] < _HELD_S
            self._last = (key, now_s)
            request = self._toggle(episode) if key in _TOGGLES else (_REQUESTS | SCORING).get(key)
            if request and (not held or request in ("stop", "estop")):
                requests.append(request)
        return requests

    def _toggle(self, episode: Episode) -> str:
        if self._recording:
            return "save" if episode.open else "start"
        return "stop" if episode.phase == Phase.RUNNING else "start"
