"""What `rollout`, `record` and `replay` share: their flags are the graph's options."""

import argparse
import sys
from collections.abc import Callable
from typing import Any

from kemo_ros.cli.main import Result
from kemo_ros.nodes.options import NAMES, Mode, Options


def _text(value: str) -> str:
    # As when a shell variable is unset: `--robot "$RIG"` must not become the simulator.
    if not value:
        raise argparse.ArgumentTypeError("is empty")
    return value


def add_options(parser: argparse.ArgumentParser, mode: Mode) -> None:
    for name in NAMES[mode]:
        field, flag = Options.model_fields[name], "--" + name.replace("_", "-")
        if name == "dataset":
            parser.add_argument(name, type=_text, help=field.description)
        elif field.annotation is bool:
            parser.add_argument(flag, action="store_true", help=field.description)
        else:
            required = (mode, name) == ("record", "out")
            parser.add_argument(flag, type=_text, required=required, help=field.description)


def run_graph(args: argparse.Namespace, mode: Mode, summary: Callable[[list[dict[str, Any]]], str]) -> Result:
    from kemo_ros.nodes.graph import USER_ERROR
    from kemo_ros.nodes.launcher import launch

    options = Options.parse({name: getattr(args, name) for name in NAMES[mode]} | {"mode": mode})
    exit_code, episodes = launch(options, sys.stderr if args.json else sys.stdout)
    if exit_code == USER_ERROR and not episodes:
        sys.exit(USER_ERROR)  # a node has said why
    return Result(summary(episodes) if episodes else "", {"episodes": episodes}, exit_code)
