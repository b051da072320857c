"""Put Back. The piece starts anywhere on a bare table, and leaves no mark there."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Move, Place
from kemo_ros.sim.task import Task

_START, _MAT = Place("start", 0.03), Place("mat", 0.045)


class PutBack(Task):
    instruction = "move the piece to the mat, then put it back exactly where it was"
    stages = ("move to the mat", "put back")
    time_limit_s = 30.0
    props_xml = (
        props.piece("piece", props.BLUE) + props.mat("mat") + props.fixture("start") + props.fixture("table")
    )
    prop_kinds = (("piece",), ("mat",))
    recall_move = 1
    choices = (Place("table", within_m=2.0),)  # there is no second guess

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        self.scatter(rng, "mat", 0.14, 0.0, 0.012)
        self.world.place("start", hidden.uniform((0.23, -0.115, 0.0), (0.335, 0.115, 0.0)))
        self.world.place("piece", self.world.spot_m(_START))
        self.expect("piece", _START)
        return [Move(LEFT, "piece", props.PIECE_GRIP, _MAT), Move(RIGHT, "piece", props.PIECE_GRIP, _START)]


TASK = PutBack
