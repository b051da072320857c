"""kemo record: record teleoperated demonstrations."""

import argparse
from typing import Any

from kemo_ros.cli.live import add_options, run_graph
from kemo_ros.cli.main import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, "record")


def run(args: argparse.Namespace) -> Result:
    return run_graph(args, "record", _summary)


def _summary(episodes: list[dict[str, Any]]) -> str:
    frames, dropped = (sum(episode[key] for episode in episodes) for key in ("frames", "dropped_frames"))
    return f"episodes saved: {len(episodes)}, with {frames} frames, {dropped} dropped"
