"""`kemo train`: from a dataset to a bundle."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.errors import KemoError, needs_extra

if TYPE_CHECKING:
    from kemo_ros.training.config import TrainingConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path, count = parser.add_argument, arguments.path, arguments.count
    add("datasets", metavar="dataset", nargs="*", type=path, help="a LeRobot dataset's folder or hub name")
    add(
        "--task", nargs="+", default=[], help="in place of datasets: simulated tasks, or paper, recall or all"
    )
    add("--episodes", type=count, default=200, help="demonstrations of each --task (default: %(default)s)")
    add("--out", type=path, required=True, help="a new folder, or one to resume")
    add("--config", type=path, help="a training file, or the preset 'paper'; the flags below override it")
    add("--policy", help="compact (default), pi05 or smolvla")
    add("--base", type=path, help="a pi0.5 or SmolVLA checkpoint, or a compact model, to start from")
    add("--fine-tune", choices=("lora", "full", "memory"), help="what of it trains (default: lora)")
    add("--memory", help="auto, kemo, unimem, imprint, condense, uniform, recent or none")
    add("--steps", type=count, help="also the most that learning an encoder takes")
    add("--batch-size", type=count, help="in all, over every process")
    add("--micro-batch-size", type=count, help="the most samples computed at once; lower it to save memory")
    add("--logs", choices=("tensorboard", "wandb", "none"), help="default: tensorboard")
    add(
        "--encoder",
        type=path,
        help="a compact model or pretrained encoder (default: learn one from the data)",
    )
    add("--labels", type=path, help="corrected keyframes, as kemo events writes them")
    add("--cache", type=path, help="keep decoded frames and tokens here, for other runs to share")


def run(args: argparse.Namespace) -> Result:
    from pydantic import ValidationError

    from kemo_ros.settings import describe

    if bool(args.datasets) == bool(args.task):
        raise KemoError("name either a dataset or a simulated --task to learn from")
    try:
        config = _config(args)
    except ValidationError as error:
        raise KemoError(f"--{describe(error)}") from error
    with needs_extra("train"):
        from kemo_ros.training.job import Job
        from kemo_ros.training.processes import is_main

    simulated = (args.task, args.episodes) if args.task else None
    outcome = Job(args.datasets, args.out, config, args.encoder, args.labels, args.cache, simulated).train()
    if not is_main():
        raise SystemExit(0)
    facts = {"model": str(args.out), "policy": config.policy, "memory": config.memory.name}
    return Result(f"wrote the model to {args.out} ({outcome})", facts | asdict(outcome))


def _config(args: argparse.Namespace) -> "TrainingConfig":
    from kemo_ros.training.config import PRESETS, TrainingConfig

    config = TrainingConfig(format_version=1)
    if args.config:
        preset = not args.config.is_file() and str(args.config) in (it.stem for it in PRESETS.iterdir())
        config = TrainingConfig.preset(args.config.name) if preset else TrainingConfig.read(args.config)
    config = config.changed(_present(policy=args.policy, base=args.base))
    if config.base and "policy" not in config.model_fields_set:
        config = config.changed({"policy": _policy_of(config.base)})
    config = config.over_preset()
    changes = _present(logs=args.logs, fine_tuning=args.fine_tune and {"mode": args.fine_tune})
    changes["schedule"] = _present(
        steps=args.steps, batch_size=args.batch_size, micro_batch_size=args.micro_batch_size
    )
    if args.steps:
        changes["encoder_schedule"] = {"steps": min(args.steps, config.encoder_schedule.steps)}
    if args.memory not in (None, config.memory.name):
        changes["memory"] = {"name": args.memory, "settings": {}}
    return config.changed(changes)


def _policy_of(base: Path) -> str:
    from kemo_ros.policy.family import family_of_checkpoint
    from kemo_ros.policy.lerobot.checkpoint import open_checkpoint
    from kemo_ros.runtime.bundle import MANIFEST, Manifest

    if (base / MANIFEST).is_file():
        return Manifest.read(base / MANIFEST).policy
    checkpoint = open_checkpoint(base)
    family = family_of_checkpoint(checkpoint.config)
    if not family.trainer:
        cause = f"is a {checkpoint.kind} checkpoint that cannot be given memory; it can roll out as it is"
        raise KemoError(f"{base}: {cause}")
    return family.name


def _present(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
