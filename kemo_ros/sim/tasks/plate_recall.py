"""Plate Recall. Once the butter is on the mat, four empty plates look alike."""

import itertools
from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Move, Place
from kemo_ros.sim.task import Task

_PLATES = tuple(Place(f"{lane} plate", 0.04) for lane in ("first", "second", "third", "fourth"))


class PlateRecall(Task):
    instruction = "move the butter to the mat, then put the marker on the plate that it came from"
    stages = ("remove the butter", "mark its plate")
    time_limit_s = 30.0
    props_xml = (
        props.piece("butter", props.YELLOW)
        + props.piece("marker", props.BLUE)
        + props.mat("mat")
        + props.disc("coaster", 0.04, props.GREY)
        + "".join(props.disc(plate.body, 0.04) for plate in _PLATES)
    )
    prop_kinds = (("butter",), ("marker",), ("mat",), tuple(plate.body for plate in _PLATES))
    recall_move = 1
    choices = _PLATES
    facts = tuple(itertools.product(("butter", "marker"), _PLATES))

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        x_m, y_m = rng.uniform(-0.015, 0.015, 2) + np.array([0.28, 0.0])
        for lane, plate in enumerate(_PLATES):
            self.scatter(rng, plate.body, x_m, y_m + (1.5 - lane) * 0.092, 0.006)
        self.scatter(rng, "mat", 0.155, 0.07, 0.012)
        self.scatter(rng, "coaster", 0.155, -0.07, 0.012)
        plate = _PLATES[hidden.integers(len(_PLATES))]
        self.stand(rng, "butter", plate)
        self.stand(rng, "marker", Place("coaster"))
        grip = props.PIECE_GRIP
        return [Move(LEFT, "butter", grip, Place("mat", 0.04)), Move(RIGHT, "marker", grip, plate)]


TASK = PlateRecall
