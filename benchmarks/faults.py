"""A seeded campaign of faults in a rollout. The method is in docs/faults.md."""

import argparse
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from tqdm import trange

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fakes.campaign import Campaign, SteppedClock
from fakes.graph import Graph
from fakes.yam import yam_rollout

from kemo_ros.robot import Robot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rig", choices=("sim", "yam"), default="sim", help="yam: stand-in arms and cameras")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gap", type=float, default=1.0, help="the longest wait between faults, in seconds")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clock, robot, cameras = SteppedClock(folder), Robot.load(), None
        arguments, environment = ("rollout", "--episodes", 10**6, "--seed", args.seed), {}
        if args.rig == "yam":
            rig = stack.enter_context(yam_rollout(folder))
            robot, cameras, environment = rig.robot, rig.cameras, rig.environment
            arguments = (*rig.arguments, "--speed", 1)
        graph = stack.enter_context(Graph(*arguments, environment=environment | clock.environment))
        campaign = Campaign(graph, rng, robot, cameras, clock)
        for _ in trange(args.faults):
            time.sleep(rng.uniform(0, args.gap))
            campaign.inject()
        found = {"commands": campaign.watch.commands, **campaign.watch.faults(), **campaign.missed}
        graph.interrupt()  # which fails if a process is left
    print(json.dumps({"injected": campaign.injected, **found}))


if __name__ == "__main__":
    main()
