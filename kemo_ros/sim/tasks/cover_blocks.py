"""Cover Blocks. Covers return to their coasters, so each scene on the way back repeats an earlier one."""

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.expert import Expert, Move
from kemo_ros.sim.task import Task

_LANES = ("left", "middle", "right")
_LANE_Y_M = (0.16, 0.0, -0.16)
_ARMS = (0, 1, 1)
_COLOURS = ("0.9 0.15 0.15", "0.15 0.7 0.25", "0.15 0.35 0.95")
_SPREAD_M = 0.025
# Per stage: the lane, and what its cover is moved onto.
_MOVES = ((0, "block"), (1, "block"), (2, "block"), (2, "coaster"), (1, "coaster"), (0, "coaster"))


class CoverBlocks(Task):
    instruction = "cover the blocks from left to right, then uncover them from right to left"
    stages = tuple(f"{'cover' if onto == 'block' else 'uncover'} {_LANES[lane]}" for lane, onto in _MOVES)
    time_limit_s = 75.0
    props_xml = "".join(
        props.block(f"block{lane}", rgb) + props.cover(f"cover{lane}") + props.coaster(f"coaster{lane}")
        for lane, rgb in enumerate(_COLOURS)
    )
    prop_kinds = tuple(tuple(f"{kind}{lane}" for lane in range(3)) for kind in ("cover", "block", "coaster"))

    def arrange(self, rng: np.random.Generator) -> None:
        for lane, y_m in enumerate(_LANE_Y_M):
            block_m, coaster_m = (
                (x_m, y_m, 0.0) + rng.uniform(-_SPREAD_M, _SPREAD_M, 3) * (1, 1, 0) for x_m in (0.35, 0.2)
            )
            self.world.place(f"block{lane}", block_m, rng.uniform(0.0, np.pi))
            self.world.place(f"coaster{lane}", coaster_m)
            self.world.place(f"cover{lane}", coaster_m + rng.normal(0.0, 0.003, 3) * (1, 1, 0))

    def completed(self, stage: int) -> bool:
        lane, onto = _MOVES[stage]
        return self._stands_on(lane, onto) and not self.world.touched(f"cover{lane}")

    def mistake(self, stage: int) -> str:
        for lane, name in enumerate(_LANES):
            place = ["coaster", *(onto for moved, onto in _MOVES[:stage] if moved == lane)][-1]
            if lane != _MOVES[stage][0] and not self._stands_on(lane, place, lifted_m=0.02):
                return f"moved the {name} cover when '{self.stages[stage]}' was due"
        return ""

    def demonstrate(self, expert: Expert) -> Move:
        yield from expert.rest()
        for lane, onto in _MOVES:
            yield from expert.move(
                _ARMS[lane],
                f"cover{lane}",
                props.COVER_GRIP_HEIGHT_M,
                props.COVER_GRIP_OPENING,
                f"{onto}{lane}",
            )

    def _stands_on(self, lane: int, onto: str, lifted_m: float = 0.003) -> bool:
        """Upright on the table with the block inside, or with its centre well within the coaster."""
        cover_m = self.world.position_m(f"cover{lane}")
        off_centre_m = np.hypot(*(cover_m - self.world.position_m(f"{onto}{lane}"))[:2])
        return bool(off_centre_m < 0.03 and cover_m[2] < lifted_m and self.world.upright(f"cover{lane}"))


TASK = CoverBlocks
