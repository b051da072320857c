"""Compares the memory methods from scratch: demonstrations, encoder, training and evaluation.

Repeat the command to resume it. See docs/evaluation.md.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kemo_ros.cli.arguments import count, path
from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import resumable, staged
from kemo_ros.parallel import usable_cores
from kemo_ros.sim.task import select_tasks
from kemo_ros.training.config import PRESETS

METHODS = ("auto", "kemo", "uniform", "recent", "none", "unimem", "imprint", "condense")
ABLATIONS = ("kemo-no-gate", "kemo-unweighted", "none-weighted")
DISTURBED = ("auto", "kemo", "uniform")
DISTURBANCES = ("pauses", "failed-grasp", "unrelated-motion")
_BASE = "format_version: 1\nmemory: {{name: none}}\ncompact_width: {width}\n"
# What the models are made of. Evaluation may be widened later, but these may not change.
_BUDGET = (
    "task",
    "demos",
    "pretrain_episodes",
    "pretrain_steps",
    "width",
    "base_steps",
    "steps",
    "batch_size",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("out", type=path, help="a new folder, or one to resume")
    add("--task", nargs="+", default=["all"], help="tasks or groups, to learn and to score")
    add("--demos", type=count, default=200, help="demonstrations of each task")
    add("--pretrain-episodes", type=count, default=30, help="expert runs of each task, for the encoder")
    add(
        "--pretrain-steps", type=count, default=20_000, help="for the encoder, at a quarter of the batch size"
    )
    add("--width", type=count, default=256, help="of the policy's hidden layers")
    add("--base-steps", type=count, default=50_000, help="for the policy without memory that all start from")
    add("--steps", type=count, default=12_000, help="for each method; half for imprint")
    add("--batch-size", type=count, default=128)
    add(
        "--method", nargs="+", choices=(*METHODS, *ABLATIONS), default=[*METHODS, *ABLATIONS], help="to train"
    )
    add("--no-scores", action="store_true", help="stop after training")
    add("--episodes", type=count, default=50, help="scenes for each cell")
    add("--ablation-task", nargs="+", default=["cover-blocks", "box-refill"], help="to score ablations on")
    add("--disturbed-task", nargs="+", default=["paper"], help="to score disturbances on")
    add("--disturbed-episodes", type=count, default=12, help="scenes for each disturbed cell")
    add("--validation", action="store_true", help="score on the scenes that are meant for tuning")
    add("--workers", type=count, default=usable_cores(), help="cores to use")
    return parser.parse_args()


class Comparison:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self._out = args, args.out
        args.task = select_tasks(args.task)
        self._ablation_tasks, self._disturbed_tasks = (
            [task for task in select_tasks(names) if task in args.task] or args.task
            for names in (args.ablation_task, args.disturbed_task)
        )

    def run(self) -> None:
        args = self._args
        with resumable(self._out, "comparing") as self._logs:
            self._check_budget()
            self._pretrain()
            _write(config := self._out / "base.yaml", _BASE.format(width=args.width))
            self._train("base", config, args.base_steps, args.workers, "--encoder", self._out / "encoder")
            with ThreadPoolExecutor(args.workers) as pool:
                start = (max(1, args.workers // len(args.method)), "--base", self._model("base"))
                jobs = [
                    pool.submit(self._train, name, PRESETS / f"{name}.yaml", self._steps(name), *start)
                    for name in args.method
                ]
                try:
                    for job in jobs:
                        job.result()
                finally:
                    pool.shutdown(cancel_futures=True)
            if not args.no_scores:
                self._evaluate()

    def _steps(self, name: str) -> int:
        """A step of IMPRINT's runs whole episodes, and costs about three of any other's."""
        return math.ceil(self._args.steps / 2) if name == "imprint" else self._args.steps

    def _check_budget(self) -> None:
        file = self._out / "budget.json"
        wanted = {"format_version": 1} | {name: getattr(self._args, name) for name in _BUDGET}
        if not file.exists():
            _write(file, json.dumps(wanted))
        for name, value in json.loads(file.read_text()).items():
            if wanted.get(name) != value:
                raise FileError(self._out, f"was begun with {name} {value}; choose a new folder")

    def _pretrain(self) -> None:
        args, encoder = self._args, self._out / "encoder"
        if not (encoder / "weights.safetensors").exists():
            flags = ("--episodes", args.pretrain_episodes, "--steps", args.pretrain_steps)
            flags += ("--batch-size", max(1, args.batch_size // 4), "--out", encoder)
            self._kemo("encoder", "pretrain", "--task", *args.task, *flags, threads=args.workers)

    def _train(self, name: str, config: Path, steps: int, threads: int, *start: object) -> None:
        if not (self._model(name) / "manifest.json").exists():
            args = self._args
            data = ("--task", *args.task, "--episodes", args.demos, "--cache", self._out / "cache")
            flags = (
                "--config",
                config,
                "--steps",
                steps,
                "--batch-size",
                args.batch_size,
            )
            self._kemo(name, "train", *data, *flags, *start, "--out", self._model(name), threads=threads)

    def _evaluate(self) -> None:
        """They share one file of results. The main table goes last, so that the report is of that."""
        args = self._args
        if {*ABLATIONS} & {*args.method}:
            self._table("ablations", ("kemo", "none", *ABLATIONS), self._ablation_tasks, args.episodes)
        disturb = ("--disturb", *DISTURBANCES)
        self._table("disturbances", DISTURBED, self._disturbed_tasks, args.disturbed_episodes, *disturb)
        against = [name for name in ("none", "kemo") if name in args.method]
        self._table("methods", METHODS, args.task, args.episodes, *["--against"] * bool(against), *against)

    def _table(self, name: str, methods: Iterable[str], tasks: list[str], episodes: int, *more: str) -> None:
        if models := [self._model(method) for method in methods if method in self._args.method]:
            flags = ("--episodes", episodes, "--workers", self._args.workers, *more)
            flags += ("--validation",) * self._args.validation + ("--videos", int(name == "methods"))
            report = ("--report", self._out / "report")
            table = self._kemo(name, "eval", "--task", *tasks, "--model", *models, *flags, *report)
            _write(self._out / f"{name}.md", table)

    def _model(self, name: str) -> Path:
        return self._out / "models" / name

    def _kemo(self, name: str, *arguments: object, threads: int = 1) -> str:
        """What the command printed."""
        log, began_s = self._logs / f"{arguments[0]}-{name}.log", time.monotonic()
        print(f"{arguments[0]} {name}: see {log}", file=sys.stderr)
        command = [sys.executable, "-m", "kemo_ros", *map(str, arguments)]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        with log.open("a") as file:
            done = subprocess.run(
                command, stdout=subprocess.PIPE, stderr=file, env=environment, text=True, check=False
            )
            print(done.stdout, file=file)
        if done.returncode:
            raise FileError(log, f"kemo {arguments[0]} ended with code {done.returncode}: {_last_line(log)}")
        print(f"{arguments[0]} {name}: done in {(time.monotonic() - began_s) / 60:.1f} min", file=sys.stderr)
        return done.stdout


def _write(file: Path, text: str) -> None:
    with staged(file) as draft:
        draft.write_text(text)


def _last_line(file: Path) -> str:
    return file.read_text().strip().rpartition("\n")[2]


def main() -> int:
    args = parse_arguments()
    try:
        Comparison(args).run()
    except KemoError as error:
        print(f"{Path(__file__).name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(f"the tables are in {args.out}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
