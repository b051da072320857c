"""`kemo pretrain`: one compact encoder, from the scenes of simulated tasks."""

import argparse
import dataclasses

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.errors import needs_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_tasks(parser)
    parser.add_argument("--out", type=arguments.path, required=True, help="a new folder, or one to resume")
    parser.add_argument(
        "--episodes",
        type=arguments.count,
        default=100,
        help="expert runs of each task (default: %(default)s)",
    )
    parser.add_argument("--steps", type=arguments.count, default=12_000, help="default: %(default)s")
    parser.add_argument("--batch-size", type=arguments.count, default=32, help="default: %(default)s")


def run(args: argparse.Namespace) -> Result:
    from kemo_ros.training.schedule import Schedule

    with needs_extra("train"):
        from kemo_ros.training.pretrain import pretrain

    schedule = Schedule(steps=args.steps, batch_size=args.batch_size, learning_rate=2e-3)
    readings = pretrain(args.task or ["cover-blocks"], args.out, args.episodes, schedule)
    lines = [
        f"{task}: off by {it.overhead_error_mm:.1f} mm overhead and {it.wrist_error_mm:.1f} mm at a wrist"
        + ("" if it.facts_right is None else f"; facts right in {it.facts_right:.0%} of images")
        for task, it in readings.items()
    ]
    return Result(
        "\n".join([*lines, f"wrote the encoder to {args.out}; give that folder to kemo train as --encoder"]),
        {
            "encoder": str(args.out),
            "steps": args.steps,
            "tasks": {task: dataclasses.asdict(reading) for task, reading in readings.items()},
        },
    )
