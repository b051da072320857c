"""`kemo train`: from a dataset to a bundle."""

import argparse
from typing import TYPE_CHECKING

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.errors import KemoError, needs_extra

if TYPE_CHECKING:
    from kemo_ros.training.config import TrainingConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=arguments.path, help="a LeRobot dataset's folder")
    parser.add_argument("--out", type=arguments.path, required=True, help="a new folder, or one to resume")
    parser.add_argument("--config", type=arguments.path, help="a training file; the flags below override it")
    parser.add_argument("--policy", help="compact (default)")
    parser.add_argument("--memory", help="kemo (default) or none")
    parser.add_argument("--steps", type=arguments.count, help="also the most that learning an encoder takes")
    parser.add_argument(
        "--encoder",
        type=arguments.path,
        help="a model or a pretrained encoder to take the encoder from (default: learn one from the dataset)",
    )
    parser.add_argument(
        "--labels", type=arguments.path, help="corrected keyframes, as kemo events writes them"
    )


def run(args: argparse.Namespace) -> Result:
    config = _config(args)
    with needs_extra("train"):
        from kemo_ros.training.train import train

    train(args.dataset, args.out, config, args.encoder, args.labels)
    return Result(
        f"wrote the model to {args.out}",
        {"model": str(args.out), "memory": config.memory.name, "steps": config.schedule.steps},
    )


def _config(args: argparse.Namespace) -> "TrainingConfig":
    from pydantic import ValidationError

    from kemo_ros.settings import describe
    from kemo_ros.training.config import TrainingConfig

    config = TrainingConfig.load(args.config)
    # Sections stay objects, which remember the keys that were left for training to calibrate.
    values = {key: getattr(config, key) for key in config.model_fields_set}
    if args.policy is not None:
        values["policy"] = args.policy
    if args.memory not in (None, config.memory.name):
        values["memory"] = {"name": args.memory}
    if args.steps:
        encoder_steps = min(args.steps, config.encoder_schedule.steps)
        values["schedule"] = config.schedule.model_copy(update={"steps": args.steps})
        values["encoder_schedule"] = config.encoder_schedule.model_copy(update={"steps": encoder_steps})
    try:
        return TrainingConfig.model_validate(values)
    except ValidationError as error:
        raise KemoError(f"--{describe(error)}") from error
