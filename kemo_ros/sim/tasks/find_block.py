"""Find Block. The colours are shuffled, and once all three are covered nothing shows where green is."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import Move, Place
from kemo_ros.sim.tasks.cover_blocks import BLOCK_X_M, LANE_Y_M, LANES, CoverBlocks

_GREEN = 1


class FindBlock(CoverBlocks):
    instruction = "cover the blocks from left to right, then uncover only the green one"
    stages = (*(f"cover {lane}" for lane in LANES), "uncover green")
    time_limit_s = 70.0
    props_xml = CoverBlocks.props_xml + "".join(props.fixture(f"lane{lane}") for lane in range(3))
    recall_move = 3
    facts = tuple((f"block{block}", Place(f"lane{lane}", 0.06)) for block in range(3) for lane in range(3))
    pace = 0.75

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        for lane, y_m in enumerate(LANE_Y_M):
            self.world.place(f"lane{lane}", np.array([BLOCK_X_M, y_m, 0.0]))
        blocks = hidden.permutation(3).tolist()
        return self.set_table(rng, blocks, uncovered=[blocks.index(_GREEN)])


TASK = FindBlock
