"""The flag that `kemo monitor` and the rqt plugin share."""

import argparse


def add_namespace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--namespace", default="kemo", help="the graph's ROS namespace (default: kemo)")
