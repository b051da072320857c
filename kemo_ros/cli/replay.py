"""kemo replay: play a dataset through the live detector and memory."""

import argparse
from typing import Any

from kemo_ros.cli.live import add_options, run_graph
from kemo_ros.cli.main import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, "replay")


def run(args: argparse.Namespace) -> Result:
    return run_graph(args, "replay", _summary)


def _summary(episodes: list[dict[str, Any]]) -> str:
    return "\n".join(f"episode {episode['index']}: {episode['keyframes']}" for episode in episodes)
