"""A seeded campaign of killed and frozen nodes, in simulated rollouts. The method is in docs/rollout.md."""

import argparse
import json
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from tqdm import trange

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fakes.campaign import KILLABLE, Watch, freeze, kill
from fakes.graph import Graph

from kemo_ros.control.episode import Phase


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nodes", nargs="+", choices=KILLABLE, default=KILLABLE)
    parser.add_argument("--freeze-share", type=float, default=0.5, help="the rest are kills")
    parser.add_argument("--gap", type=float, default=2.0, help="the longest wait between faults, in seconds")
    args = parser.parse_args()
    rng, injected = np.random.default_rng(args.seed), Counter[str]()
    with Graph("rollout", "--episodes", 10**6, "--seed", args.seed) as graph:
        watch = Watch(graph)
        for _ in trange(args.faults):
            time.sleep(rng.uniform(0, args.gap))
            graph.until_episode(phase=Phase.RUNNING)
            if rng.random() < args.freeze_share:
                freeze(graph, node := rng.choice([*args.nodes, "sim"]), rng.uniform(0.05, 2.0))
                injected[f"froze {node}"] += 1
            else:
                kill(graph, node := rng.choice(args.nodes))
                injected[f"killed {node}"] += 1
        episodes = graph.interrupt()  # which fails if a process is left
    outcomes = {"episodes": len(episodes), "successes": sum(episode["success"] for episode in episodes)}
    print(json.dumps({"injected": injected, **watch.faults(), **outcomes}))


if __name__ == "__main__":
    main()
