"""Sort Pieces, which needs no memory: every scene shows what comes next."""

import itertools
from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Move, Place
from kemo_ros.sim.task import Task

# From left to right: the piece's colour, and its plate's paler one.
_COLOURS = {
    "red": (props.RED, "1 0.65 0.65"),
    "green": (props.GREEN, "0.65 0.95 0.65"),
    "blue": (props.BLUE, "0.65 0.78 1"),
    "orange": (props.ORANGE, "1 0.87 0.6"),
}
_PIECES = tuple(f"{colour} piece" for colour in _COLOURS)
_PLATES = tuple(Place(f"{colour} plate", 0.04) for colour in _COLOURS)
_STARTS = tuple(Place(f"start {lane}") for lane in range(4))


class SortPieces(Task):
    instruction = "put each piece on the plate of its colour, filling the plates from left to right"
    stages = tuple(f"sort {colour}" for colour in _COLOURS)
    time_limit_s = 70.0
    props_xml = "".join(
        props.piece(piece, rgb) + props.disc(plate.body, 0.047, pale) + props.fixture(start.body)
        for piece, plate, start, (rgb, pale) in zip(_PIECES, _PLATES, _STARTS, _COLOURS.values(), strict=True)
    )
    prop_kinds = (*((piece,) for piece in _PIECES), tuple(plate.body for plate in _PLATES))
    recall_move = 2
    choices = _PLATES
    facts = tuple(itertools.product(_PIECES, _STARTS))
    pace = 0.75

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        for lane, (plate, start) in enumerate(zip(_PLATES, _STARTS, strict=True)):
            self.scatter(rng, plate.body, 0.34, (1.5 - lane) * 0.125, 0.015)
            self.scatter(rng, start.body, 0.21, (1.5 - lane) * 0.105, 0.012)
        for piece, lane in zip(_PIECES, rng.permutation(4), strict=True):
            self.stand(rng, piece, _STARTS[lane])
        arms = (LEFT, LEFT, RIGHT, RIGHT)
        return [Move(arms[lane], _PIECES[lane], props.PIECE_GRIP, _PLATES[lane]) for lane in range(4)]


TASK = SortPieces
