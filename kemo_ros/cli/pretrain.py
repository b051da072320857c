"""`kemo pretrain`: the compact encoder, from simulated scenes. The defaults made the shipped one."""

import argparse

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.errors import needs_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_task(parser)
    parser.add_argument("--out", type=arguments.path, required=True, help="a new folder, or one to resume")
    parser.add_argument(
        "--episodes", type=arguments.count, default=100, help="expert runs to draw from (default: 100)"
    )
    parser.add_argument("--steps", type=arguments.count, default=12_000, help="default: %(default)s")


def run(args: argparse.Namespace) -> Result:
    from kemo_ros.training.schedule import Schedule

    with needs_extra("train"):
        from kemo_ros.training.pretrain import pretrain

    pretrain(
        args.task, args.out, args.episodes, Schedule(steps=args.steps, batch_size=32, learning_rate=2e-3)
    )
    return Result(
        f"wrote the encoder to {args.out}; give that folder to kemo train as --encoder",
        {"encoder": str(args.out), "steps": args.steps},
    )
