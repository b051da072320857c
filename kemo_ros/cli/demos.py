"""`kemo demos`: scripted demonstrations, as a LeRobot dataset."""

import argparse

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_task(parser)
    parser.add_argument("--out", type=arguments.path, required=True, help="a new folder for the dataset")
    parser.add_argument("--episodes", type=arguments.count, default=400, help="default: %(default)s")
    parser.add_argument("--seed", type=arguments.index, default=0, help="of the first episode (default: 0)")


def run(args: argparse.Namespace) -> Result:
    from kemo_ros.sim.demos import record_demos

    frames = record_demos(args.task, args.out, args.episodes, args.seed)
    return Result(
        f"wrote {args.episodes} episodes, {frames} frames, to {args.out}",
        {"dataset": str(args.out), "episodes": args.episodes, "frames": frames},
    )
