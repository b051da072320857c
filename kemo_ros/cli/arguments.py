"""Argument types and flags that several commands share."""

import argparse
import math
from pathlib import Path

from kemo_ros.files import expanded


def count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to {2**31 - 1}")
    return int(text)


def index(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 0 to {2**31 - 1}")
    return int(text)


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not a time above 0")
    return float(text)


def delay(text: str) -> float:
    if not 0 <= float(text) <= 10:
        raise argparse.ArgumentTypeError(f"'{text}' is not a time from 0 to 10 seconds")
    return float(text)


def path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    try:
        return expanded(Path(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_engine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        default="auto",
        help="auto (default), tensorrt, onnxruntime-cuda, torch-cuda, openvino or onnxruntime-cpu",
    )


def add_delay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--delay", type=delay, default=0.0, help="seconds added to every inference, such as 0.3 (default: 0)"
    )


def add_tasks(parser: argparse.ArgumentParser) -> None:
    about = "simulated tasks, or the groups paper, recall and all (default: cover-blocks)"
    parser.add_argument("--task", nargs="+", action="extend", default=[], help=about)
