"""Cover Blocks on the live graph, with the memory or the policy killed once in every episode."""

import argparse
import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
from tqdm import trange

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fakes.graph import Graph

from kemo_ros.control.episode import Phase

NODES = ("keyframe_memory", "policy")
KILLED_AFTER_S = (5, 24)  # an episode lasts about 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=30)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    with Graph("rollout", "--episodes", args.episodes) as graph:
        killed = 0
        for index in trange(args.episodes):
            graph.until(lambda index=index: graph.episode and graph.episode.index >= index, timeout_s=600)
            graph.until(lambda: graph.episode.phase == Phase.RUNNING)
            time.sleep(rng.uniform(*KILLED_AFTER_S))
            if graph.episode.index == index and not graph.episode.verdict:  # or it has failed by itself
                os.kill(graph.nodes()[NODES[index % len(NODES)]], signal.SIGKILL)
                killed += 1
        episodes = graph.finish()
    failures = [episode["failure"] for episode in episodes if not episode["success"]]
    print(json.dumps({"episodes": len(episodes), "killed": killed, "failures": failures}))


if __name__ == "__main__":
    main()
