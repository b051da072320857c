"""Tapped Cup. A hand taps one cup while the arms are still, and is gone before they may move."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Move, Place
from kemo_ros.sim.task import Task

_CUPS = tuple(Place(f"{lane} cup", 0.04) for lane in ("first", "second", "third", "fourth"))
_TAP_START_S = (0.8, 1.6)
# The hand's height, at times from the start of the tap.
_TAP_S, _TAP_HEIGHTS_M = (0.0, 0.2, 0.8, 1.0), (0.1, 0.018, 0.018, 0.1)
_REACTION_S = 0.4
_STILL_RAD = 0.2
_HAND_XML = f"""
    <geom type="cylinder" pos="0 0 0.025" size="0.014 0.025" rgba="1 0.45 0.6 1" {props.PAINT}/>
    <geom type="box" pos="0 0 0.085" size="0.02 0.036 0.04" rgba="1 0.45 0.6 1" {props.PAINT}/>"""


class TappedCup(Task):
    instruction = "wait for the hand to tap a cup, then put the bean in that cup"
    stages = ("fill the tapped cup",)
    time_limit_s = 25.0
    props_xml = (
        props.piece("bean", props.GREEN)
        + props.disc("coaster", 0.04, props.GREY)
        + props.fixture("hand", _HAND_XML)
        + "".join(props.cup(cup.body) for cup in _CUPS)
    )
    prop_kinds = (("bean",), ("hand",), tuple(cup.body for cup in _CUPS))
    recall_move = 0
    choices = _CUPS
    facts = tuple(("hand", cup) for cup in _CUPS)

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        for lane, cup in enumerate(_CUPS):
            self.scatter(rng, cup.body, 0.32, (1.5 - lane) * 0.135, 0.012)
        self.scatter(rng, "coaster", 0.18, 0.0)
        self.stand(rng, "bean", Place("coaster"))
        lane = int(hidden.integers(len(_CUPS)))
        self._cup, self._tap_s = _CUPS[lane], rng.uniform(*_TAP_START_S)
        self.wait_s = self._tap_s + _TAP_S[-1] + _REACTION_S
        self.animate()
        return [Move(LEFT if lane < 2 else RIGHT, "bean", props.PIECE_GRIP, self._cup)]

    def animate(self) -> None:
        if self.elapsed_s < self.wait_s:
            # Before and after, it is under the table.
            height_m = np.interp(self.elapsed_s - self._tap_s, _TAP_S, _TAP_HEIGHTS_M, left=-1.0, right=-1.0)
            self.world.place("hand", self.world.spot_m(self._cup) + np.array([0.0, 0.0, height_m]))

    def mistake(self, move: Move) -> str:
        # Or an arm could point at the cup, and hold the answer in its pose.
        waiting = self.elapsed_s < self._tap_s + _TAP_S[-1]
        if waiting and np.abs(self.world.joints - self.world.robot.home).max() > _STILL_RAD:
            return "set off before the hand had gone"
        return super().mistake(move)


TASK = TappedCup
