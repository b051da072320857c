"""`kemo demos`: scripted demonstrations, as a LeRobot dataset."""

import argparse

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_tasks(parser)
    parser.add_argument("--out", type=arguments.path, required=True, help="a new folder for the dataset")
    parser.add_argument("--episodes", type=arguments.count, default=400, help="of each task (default: 400)")
    parser.add_argument("--seed", type=arguments.index, default=0, help="of the first episode (default: 0)")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--undisturbed", action="store_true", help="show no failed grasps, pauses or unrelated motion"
    )
    kind.add_argument(
        "--examples", action="store_true", help="record what copy-order shows before each evaluation scene"
    )


def run(args: argparse.Namespace) -> Result:
    from kemo_ros.sim.demos import record_demos, record_examples
    from kemo_ros.sim.task import select_tasks

    tasks = select_tasks(args.task or ["cover-blocks"])
    if args.examples:
        frames = record_examples(tasks, args.out, args.episodes, args.seed)
    else:
        frames = record_demos(tasks, args.out, args.episodes, args.seed, disturbed=not args.undisturbed)
    episodes = args.episodes * len(tasks)
    return Result(
        f"wrote {episodes} episodes, {frames} frames, to {args.out}",
        {"dataset": str(args.out), "tasks": tasks, "episodes": episodes, "frames": frames},
    )
