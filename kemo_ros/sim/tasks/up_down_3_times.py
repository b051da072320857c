"""Up and down three times. The scene is the same after every lift, so only counting tells when to stop."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Move, Place
from kemo_ros.sim.task import Task

_COASTER, _MAT = Place("coaster", 0.04), Place("mat", 0.04)


class UpDown3Times(Task):
    instruction = "lift the piece and put it down three times, then move it to the mat"
    stages = ("first lift", "second lift", "third lift", "move to the mat")
    time_limit_s = 55.0
    props_xml = props.piece("piece", props.RED) + props.disc("coaster") + props.mat("mat")
    prop_kinds = (("piece",), ("coaster",), ("mat",))
    recall_move = 2
    choices = (_MAT,)

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        self.scatter(rng, "coaster", 0.27, 0.02, 0.035)
        self.scatter(rng, "mat", 0.32, -0.17, 0.025)
        self.stand(rng, "piece", _COASTER)
        lift = Move(LEFT, "piece", props.PIECE_GRIP, _COASTER, raised=True)
        return [lift, lift, lift, Move(RIGHT, "piece", props.PIECE_GRIP, _MAT)]

    def mistake(self, move: Move) -> str:
        if not move.raised and self.raised and self.left_on("piece", _COASTER):
            return "lifted the piece a fourth time"
        return super().mistake(move)


TASK = UpDown3Times
