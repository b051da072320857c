"""The flags of `kemo monitor` and of the rqt plugin."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--namespace", default="kemo", help="the graph's ROS namespace (default: kemo)")
    parser.add_argument(
        "--network",
        action="store_true",
        help="watch a graph on another computer, unauthenticated, with policy-sized images",
    )
