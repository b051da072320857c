"""Swap Foods. Halfway, both foods share a plate, and nothing shows which has just arrived."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Move, Place
from kemo_ros.sim.task import Task

_FOODS = ("tomato", "lime")
_LEFT_PLATE, _RIGHT_PLATE, _MAT = Place("left plate", 0.075), Place("right plate", 0.075), Place("mat", 0.04)
_SEATS_M = ((-0.04, 0.0), (0.04, 0.0))


class SwapFoods(Task):
    instruction = "swap the two foods by way of the mat, starting with the one on the left plate"
    stages = ("left food to the right plate", "right food to the left plate")
    time_limit_s = 70.0
    props_xml = (
        props.piece("tomato", props.RED)
        + props.piece("lime", props.GREEN)
        + props.disc("left plate", 0.085)
        + props.disc("right plate", 0.085)
        + props.mat("mat")
    )
    prop_kinds = (("tomato",), ("lime",), ("left plate", "right plate"), ("mat",))
    recall_move = 2
    choices = (_LEFT_PLATE, _RIGHT_PLATE)
    facts = tuple(itertools.product(_FOODS, (*choices, _MAT)))
    pace = 0.75

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        self.scatter(rng, "left plate", 0.3, 0.18)
        self.scatter(rng, "right plate", 0.3, -0.18)
        self.scatter(rng, "mat", 0.27, 0.0)
        first, second = (_FOODS[index] for index in hidden.permutation(2))
        taken, free = (
            dataclasses.replace(_RIGHT_PLATE, aim_m=_SEATS_M[seat]) for seat in hidden.permutation(2)
        )
        self.stand(rng, first, _LEFT_PLATE)
        self.stand(rng, second, taken)
        grip = props.PIECE_GRIP
        return [
            Move(LEFT, first, grip, _MAT, scored=False),
            Move(RIGHT, first, grip, free),
            Move(RIGHT, second, grip, _MAT, scored=False),
            Move(LEFT, second, grip, _LEFT_PLATE),
        ]


TASK = SwapFoods
