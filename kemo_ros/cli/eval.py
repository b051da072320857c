"""`kemo eval`: success rates in lockstep simulation."""

import argparse
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.errors import KemoError, unknown

if TYPE_CHECKING:
    from kemo_ros.evaluation.score import Cell
    from kemo_ros.runtime.bundle import Bundle

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_several(flag: str, about: str, kind: Callable[[str], object] = str) -> None:
        parser.add_argument(flag, type=kind, nargs="+", action="extend", default=[], help=about)

    arguments.add_tasks(parser)
    add_several("--model", "models' folders", arguments.path)
    add_several("--memory", "the shipped models with these memories (default: the default one)")
    parser.add_argument("--expert", action="store_true", help="the scripted expert")
    add_several("--disturb", "also play with each of: pauses, failed-grasp, unrelated-motion, no-example")
    add_several("--against", "compare the other models with these, by name (default: the first)")
    parser.add_argument(
        "--episodes", type=arguments.count, default=50, help="of each model and task (default: %(default)s)"
    )
    parser.add_argument("--seed", type=arguments.index, default=0, help="of the first episode (default: 0)")
    parser.add_argument("--validation", action="store_true", help="play the scenes that are meant for tuning")
    parser.add_argument(
        "--report", type=arguments.path, help="a folder for the results, tables and plot; new, or to resume"
    )
    parser.add_argument(
        "--videos", type=arguments.index, help="failures to film for each cell of the report (default: 1)"
    )
    parser.add_argument("--workers", type=arguments.count, help="processes (default: one per core)")
    arguments.add_delay(parser)
    arguments.add_engine(parser)


def run(args: argparse.Namespace) -> Result:
    from kemo_ros.evaluation import report
    from kemo_ros.evaluation.outcomes import open_results
    from kemo_ros.evaluation.score import evaluate_cells
    from kemo_ros.evaluation.summary import Summary

    if args.videos and not args.report:
        raise KemoError("--videos needs --report, the folder to put them in")
    cells = _cells(args)
    names = [cell.setup.model for cell in cells]
    for name in args.against:
        if name not in names:
            raise KemoError(unknown("model to compare with", name, set(names)))
    with open_results(args.report) as results:
        outcomes = evaluate_cells(cells, range(args.seed, args.seed + args.episodes), results, args.workers)
        summary = Summary(outcomes, args.against)
        if args.report:
            from kemo_ros.evaluation.failures import film_failures

            most = 1 if args.videos is None else args.videos
            report.write_report(
                summary, args.report, film_failures(summary, cells, most, args.report, args.workers)
            )
            _log.info("the report is %s", args.report / report.REPORT)
    return Result(report.text(summary), summary.data())


def _cells(args: argparse.Namespace) -> list["Cell"]:
    from kemo_ros.evaluation.score import Cell
    from kemo_ros.sim.disturbance import DISTURBANCES, UNDISTURBED
    from kemo_ros.sim.task import EVALUATION, VALIDATION, select_tasks

    for name in args.disturb:
        if name not in DISTURBANCES:
            raise KemoError(unknown("disturbance", name, DISTURBANCES))
    disturbances = ["", *(name for name in args.disturb if DISTURBANCES[name] != UNDISTURBED)]
    tasks = select_tasks(args.task or ["cover-blocks"])
    stream = VALIDATION if args.validation else EVALUATION
    cells = [
        Cell.of(task, bundle, disturbance=disturbance, stream=stream, engine=args.engine, delay_s=args.delay)
        for bundle in _players(args)
        for disturbance in disturbances
        for task in tasks
    ]
    return list({cell.setup: cell for cell in cells}.values())


def _players(args: argparse.Namespace) -> list["Bundle | None"]:
    from kemo_ros.robot import Robot
    from kemo_ros.runtime.bundle import DEFAULT_MEMORY, Bundle, shipped_model

    shipped = args.memory if args.memory or args.model or args.expert else [DEFAULT_MEMORY]
    folders = [*args.model, *map(shipped_model, shipped)]
    for name in shipped:
        _log.info("using the shipped model '%s'", name)
    return [*(Bundle.load(folder, Robot.load()) for folder in folders), *[None] * args.expert]
