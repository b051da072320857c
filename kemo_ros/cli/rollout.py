"""kemo rollout: run a policy on the live graph."""

import argparse
from typing import Any

from kemo_ros.cli.live import add_options, run_graph
from kemo_ros.cli.main import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, "rollout")


def run(args: argparse.Namespace) -> Result:
    return run_graph(args, "rollout", _summary)


def _summary(episodes: list[dict[str, Any]]) -> str:
    scored = [episode["success"] for episode in episodes if episode["success"] is not None]
    if not scored:
        return f"episodes run: {len(episodes)}"
    return f"succeeded in {sum(scored)} of {len(scored)}"
