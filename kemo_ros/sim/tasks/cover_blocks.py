"""Cover Blocks. Covers return to their coasters, so each scene on the way back repeats an earlier one."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Move, Place
from kemo_ros.sim.task import Task

LANES = ("left", "middle", "right")
LANE_Y_M = (0.16, 0.0, -0.16)
BLOCK_X_M = 0.35
_ARMS = (LEFT, RIGHT, RIGHT)
_SPREAD_M = 0.025


class CoverBlocks(Task):
    instruction = "cover the blocks from left to right, then uncover them from right to left"
    stages = (*(f"cover {lane}" for lane in LANES), *(f"uncover {lane}" for lane in LANES[::-1]))
    time_limit_s = 75.0
    props_xml = "".join(
        props.block(f"block{lane}", rgb) + props.cover(f"cover{lane}") + props.disc(f"coaster{lane}")
        for lane, rgb in enumerate((props.RED, props.GREEN, props.BLUE))
    )
    prop_kinds = tuple(tuple(f"{kind}{lane}" for lane in range(3)) for kind in ("cover", "block", "coaster"))
    recall_move = 4

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        return self.set_table(rng, blocks=(0, 1, 2), uncovered=(2, 1, 0))

    def set_table(
        self, rng: np.random.Generator, blocks: Sequence[int], uncovered: Sequence[int]
    ) -> list[Move]:
        """With `blocks` in the lanes: cover them all, then uncover the lanes in `uncovered`."""
        for lane, y_m in enumerate(LANE_Y_M):
            block = f"block{blocks[lane]}"
            self.scatter(rng, block, BLOCK_X_M, y_m, _SPREAD_M)
            self.scatter(rng, f"coaster{lane}", 0.2, y_m, _SPREAD_M)
            self.world.place(block, self.world.position_m(block), rng.uniform(0.0, np.pi))
            self.stand(rng, f"cover{lane}", Place(f"coaster{lane}"))
        order = [(lane, f"block{block}") for lane, block in enumerate(blocks)]
        order += [(lane, f"coaster{lane}") for lane in uncovered]
        return [Move(_ARMS[lane], f"cover{lane}", props.COVER_GRIP, Place(onto)) for lane, onto in order]

    def name_of(self, body: str) -> str:
        return f"{LANES[int(body[-1])]} {body[:-1]}"


TASK = CoverBlocks
