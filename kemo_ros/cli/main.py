"""The `kemo` command. Each subcommand is a module here, with `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib
import json
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NoReturn

from kemo_ros.errors import KemoError, unknown

COMMANDS = {
    "doctor": "check that everything is plugged in and fast enough",
    "rollout": "run a policy on the live graph",
    "record": "record teleoperated demonstrations",
    "replay": "play a dataset through the live detector and memory",
    "monitor": "watch and control a live graph in a window",
    "events": "find the keyframes in a dataset",
    "data": "check a dataset, or convert and merge recordings",
    "demos": "record scripted demonstrations in simulation",
    "pretrain": "train the compact encoder on simulated scenes",
    "train": "train a policy, or resume, and export it",
    "eval": "score a policy in lockstep simulation",
    "serve": "serve a policy over openpi's websocket protocol",
    "bench": "time each stage on this computer",
    "calibrate": "find the zeros and gripper travel of a robot's arms",
}


@dataclass(frozen=True)
class Result:
    """What a command prints: `text`, or with --json, `data`."""

    text: str
    data: dict[str, Any] = field(default_factory=dict)
    exit_code: int = 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise KemoError(f"{message} (see {self.prog} --help)")


def _usage() -> str:
    rows = "\n".join(f"  {name:<10} {summary}" for name, summary in COMMANDS.items())
    return f"usage: kemo COMMAND [--help]\n\nKeyframe memory for robot policies.\n\n{rows}"


def parse(name: str, arguments: Sequence[str]) -> tuple[ModuleType, argparse.Namespace]:
    if name not in COMMANDS:
        raise KemoError(unknown("command", name, COMMANDS))
    # Only the chosen command is imported, so none pays for another's libraries.
    command = importlib.import_module(f"{__package__}.{name}")
    parser = _Parser(prog=f"kemo {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return command, parser.parse_args(arguments)


def _run(name: str, arguments: Sequence[str]) -> int:
    command, args = parse(name, arguments)
    result: Result = command.run(args)
    if output := json.dumps(result.data) if args.json else result.text:
        try:
            print(output, flush=True)
        except BrokenPipeError:  # as under `| head`; Python would try the rest again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return result.exit_code


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help"):
        print(_usage())
        return 0
    logging.basicConfig(format="%(message)s")
    logging.getLogger("kemo_ros").setLevel(logging.INFO)
    try:
        return _run(name, arguments)
    except KemoError as error:
        print(f"kemo: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
