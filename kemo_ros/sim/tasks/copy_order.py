"""Copy Order. The pieces go in any of six orders, and only an example, in another layout, says which."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Move, Place
from kemo_ros.sim.task import Task

_COLOURS = {"red": props.RED, "green": props.GREEN, "blue": props.BLUE}
_ARMS = (LEFT, RIGHT, RIGHT)


class CopyOrder(Task):
    instruction = "move the pieces to their mats in the order that was shown"
    stages = ("first piece", "second piece", "third piece")
    time_limit_s = 40.0
    props_xml = "".join(
        props.piece(f"{colour} piece", rgb)
        + props.disc(f"{colour} coaster", 0.045)
        + props.mat(f"{colour} mat")
        for colour, rgb in _COLOURS.items()
    )
    prop_kinds = tuple(
        tuple(f"{colour} {kind}" for colour in _COLOURS) for kind in ("piece", "coaster", "mat")
    )
    recall_move = 0
    facts = tuple((f"{colour} piece", Place(f"{colour} mat", 0.04)) for colour in _COLOURS)
    has_example = True

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        moves = []
        for colour, arm, y_m in zip(_COLOURS, _ARMS, (0.16, 0.0, -0.16), strict=True):
            self.scatter(rng, f"{colour} coaster", 0.2, y_m, 0.025)
            self.scatter(rng, f"{colour} mat", 0.35, y_m, 0.025)
            self.stand(rng, f"{colour} piece", Place(f"{colour} coaster"))
            moves.append(Move(arm, f"{colour} piece", props.PIECE_GRIP, Place(f"{colour} mat", 0.04)))
        return [moves[lane] for lane in hidden.permutation(3)]


TASK = CopyOrder
