"""Box Refill. Once the boxes are empty, nothing shows which two were in use, or which held what."""

import itertools
from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Move, Place
from kemo_ros.sim.task import Task

# A colour has its own arm, shelf and tray, so where a piece ends up says nothing of where it was.
COLOURS = {"red": (LEFT, props.RED), "blue": (RIGHT, props.BLUE)}
STOCK_XML = "".join(
    props.piece(f"old {colour} piece", rgb)
    + props.piece(f"new {colour} piece", rgb)
    + props.disc(f"{colour} shelf", 0.04)
    + props.mat(f"{colour} tray")
    for colour, (_, rgb) in COLOURS.items()
)
STOCK_KINDS = (
    *((f"old {colour} piece", f"new {colour} piece") for colour in COLOURS),
    *(tuple(f"{colour} {kind}" for colour in COLOURS) for kind in ("shelf", "tray")),
)
_BOXES = tuple(Place(f"{lane} box", 0.04) for lane in ("left", "middle", "right"))


class BoxRefill(Task):
    instruction = "empty the boxes onto the trays, then refill each with the colour it held, red first"
    stages = ("remove red", "remove blue", "refill red", "refill blue")
    time_limit_s = 70.0
    props_xml = STOCK_XML + "".join(props.box(box.body) for box in _BOXES)
    prop_kinds = (*STOCK_KINDS, tuple(box.body for box in _BOXES))
    recall_move = 2
    choices = _BOXES
    facts = tuple(itertools.product(STOCK_KINDS[0] + STOCK_KINDS[1], _BOXES))
    pace = 0.75

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        x_m, y_m = rng.uniform(-0.012, 0.012, 2) + np.array([0.28, 0.0])
        for box, lane_m in zip(_BOXES, (0.122, 0.0, -0.122), strict=True):
            self.scatter(rng, box.body, x_m, y_m + lane_m, 0.008)
        removals, refills = [], []
        for (colour, (arm, _)), lane in zip(COLOURS.items(), hidden.permutation(3), strict=False):
            side = 1 if arm == LEFT else -1
            self.scatter(rng, f"{colour} shelf", 0.155, side * 0.06, 0.012)
            self.scatter(rng, f"{colour} tray", 0.3, side * 0.26, 0.015)
            self.stand(rng, f"old {colour} piece", _BOXES[lane])
            self.stand(rng, f"new {colour} piece", Place(f"{colour} shelf"))
            removals.append(Move(arm, f"old {colour} piece", props.PIECE_GRIP, Place(f"{colour} tray", 0.04)))
            refills.append(Move(arm, f"new {colour} piece", props.PIECE_GRIP, _BOXES[lane]))
        return removals + refills


TASK = BoxRefill
