"""Make Sandwich. A pot doses the bread that it stands on, and sauce leaves no mark."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Grip, Move, Place
from kemo_ros.sim.task import Task

_POTS = ("salad sauce", "honey mustard")
_SLICES = ("middle slice", "top slice")
_SLICE_M = 0.026
_SLICE_GRIP = Grip((0.0, 0.0, 0.021), opening=0.37, released=0.72)
_STACK = tuple(Place("sandwich", 0.035, layers * _SLICE_M) for layers in (1, 2))


def _bread(half_length_m: float, half_width_m: float, attributes: str) -> str:
    return f"""<geom type="box" pos="0 0 {_SLICE_M / 2}" size="{half_length_m} {half_width_m} {_SLICE_M / 2}"
                     rgba="0.9 0.62 0.3 1" {attributes}/>"""


_PLATE_XML = f'<geom type="cylinder" size="0.075 0.0005" rgba="{props.WHITE} 1" {props.PAINT}/>'
_SLICE_XML = "<freejoint/>" + _bread(0.04, 0.023, 'mass="0.06"')


class MakeSandwich(Task):
    instruction = "make a sandwich with salad sauce, bread, honey mustard and bread"
    stages = ("salad sauce", "bread", "honey mustard", "top bread")
    time_limit_s = 75.0
    props_xml = (
        props.fixture("sandwich", _PLATE_XML + _bread(0.045, 0.036, props.FURNITURE))
        + props.piece("salad sauce", "0.6 0.95 0.75")
        + props.piece("honey mustard", "0.95 0.85 0.05")
        + "".join(f'<body name="{name}">{_SLICE_XML}</body>' for name in _SLICES)
        + "".join(props.disc(f"{pot} coaster", 0.042, props.GREY) for pot in _POTS)
        + "".join(props.mat(f"{name} board", props.WHITE, 0.048) for name in _SLICES)
    )
    prop_kinds = (
        *((pot,) for pot in _POTS),
        _SLICES,
        ("sandwich",),
        tuple(f"{pot} coaster" for pot in _POTS),
    )
    recall_move = 2
    facts = tuple((prop, _STACK[0]) for prop in _POTS + _SLICES)

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        self.scatter(rng, "sandwich", 0.27, 0.0)
        moves = []
        for pot, bread, stack, x_m in zip(_POTS, _SLICES, _STACK, (0.35, 0.21), strict=True):
            coaster, board = Place(f"{pot} coaster"), Place(f"{bread} board")
            self.scatter(rng, coaster.body, x_m, 0.17)
            self.scatter(rng, board.body, x_m, -0.17)
            self.stand(rng, pot, coaster)
            self.stand(rng, bread, board)
            moves += [
                Move(LEFT, pot, props.PIECE_GRIP, stack, scored=False),
                Move(LEFT, pot, props.PIECE_GRIP, coaster),
                Move(RIGHT, bread, _SLICE_GRIP, stack),
            ]
        return moves


TASK = MakeSandwich
