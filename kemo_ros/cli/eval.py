"""`kemo eval`: success rates in lockstep simulation."""

import argparse
import dataclasses
import logging
from collections import Counter

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_task(parser)
    player = parser.add_mutually_exclusive_group()
    player.add_argument("--model", type=arguments.path, help="a model's folder")
    player.add_argument("--memory", help="the shipped model with this memory: kemo (default) or none")
    player.add_argument("--expert", action="store_true", help="the scripted expert, in place of a model")
    parser.add_argument("--episodes", type=arguments.count, default=50, help="default: %(default)s")
    parser.add_argument("--seed", type=arguments.index, default=0, help="of the first episode (default: 0)")
    arguments.add_delay(parser)
    arguments.add_engine(parser)


def run(args: argparse.Namespace) -> Result:
    from kemo_ros.evaluation.score import evaluate
    from kemo_ros.runtime.bundle import DEFAULT_MEMORY, shipped_model
    from kemo_ros.sim.task import find_task

    stages, model = len(find_task(args.task).stages), args.model
    if not (model or args.expert):
        model = shipped_model(DEFAULT_MEMORY if args.memory is None else args.memory)
        _log.info("using the shipped model '%s'", model.name)
    seeds = range(args.seed, args.seed + args.episodes)
    outcomes = evaluate(args.task, model, seeds, args.engine, delay_s=args.delay)
    successes = sum(outcome.success for outcome in outcomes)
    mean_stages = sum(outcome.stages for outcome in outcomes) / len(outcomes)
    failures = Counter(outcome.failure for outcome in outcomes if not outcome.success)
    summary = (
        f"{successes} of {len(outcomes)} episodes succeeded ({successes / len(outcomes):.0%}), "
        f"with {mean_stages:.2f} of {stages} stages on average"
    )
    lines = [summary, *(f"{times:>4} {failure}" for failure, times in failures.most_common())]
    data = {
        "task": args.task,
        "model": str(model) if model else None,
        "episodes": len(outcomes),
        "success_rate": successes / len(outcomes),
        "stage_rate": mean_stages / stages,
        "outcomes": [dataclasses.asdict(outcome) for outcome in outcomes],
    }
    return Result("\n".join(lines), data)
