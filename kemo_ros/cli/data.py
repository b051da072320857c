"""kemo data: check a dataset, or convert and merge recordings."""

import argparse
import dataclasses
import re
from collections.abc import Sequence

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.conversion.check import check
from kemo_ros.conversion.convert import convert
from kemo_ros.conversion.source import Hints
from kemo_ros.errors import KemoError

_EXCLUSION = re.compile(r"(?:(\d{1,6}):)?(\d{1,6})(?:-(\d{1,6}))?")


def _camera(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([\w.-]+)=(.+)", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=TOPIC")
    return match[1], match[2]


def _rate_hz(text: str) -> float:
    if not 0 < float(text) <= 1000:
        raise argparse.ArgumentTypeError(f"'{text}' is not a rate above 0 and at most 1000")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    jobs = parser.add_subparsers(dest="job", required=True)
    checking = jobs.add_parser("check", help="name each problem by episode", allow_abbrev=False)
    checking.add_argument("dataset", type=arguments.path, help="a LeRobot dataset's folder or hub name")
    converting = jobs.add_parser("convert", help="import, export and merge", allow_abbrev=False)
    add = converting.add_argument
    add("sources", type=arguments.path, nargs="+", metavar="SRC", help="LeRobot datasets, bags or HDF5 files")
    add("target", type=arguments.path, metavar="DST", help="a new folder")
    add("--format", choices=("v3.0", "v2.1"), default="v3.0", help="v3.0 (default), or v2.1 for openpi")
    add("--exclude", action="append", default=[], help="episodes to leave out: 3,5-7; of the second SRC, 2:3")
    add("--instruction", help="the task of bags and HDF5 files (default: their folder's name)")
    add("--fps", type=_rate_hz, help="default: a bag's slowest camera, or 50 for HDF5")
    for flag, role in (("--joints", "measured"), ("--actions", "commanded")):
        add(flag, action="append", default=[], metavar="TOPIC", help=f"a topic of {role} joints; repeatable")
    add("--camera", action="append", default=[], type=_camera, metavar="NAME=TOPIC", help="repeatable")
    for job in (checking, converting):
        job.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object"
        )


def run(args: argparse.Namespace) -> Result:
    if args.job == "check":
        report = check(args.dataset)
        outcome = f"problems: {len(report.problems)}" if report.problems else "no problems"
    else:
        hints = Hints(args.instruction, args.fps, args.joints, args.actions, args.camera)
        excluded = _excluded(args.exclude, len(args.sources))
        report = convert(args.sources, args.target, args.format, excluded, hints)
        outcome = f"written to {args.target} as LeRobot {args.format}"
    lines = [*map(str, report.problems), f"{report.episodes} episodes, {report.frames} frames; {outcome}"]
    # A joint that the task never needs is worth knowing of, but nothing to mend.
    failed = args.job == "check" and any(problem.kind != "near-constant" for problem in report.problems)
    return Result("\n".join(lines), dataclasses.asdict(report), int(failed))


def _excluded(lists: Sequence[str], sources: int) -> list[set[int]]:
    excluded: list[set[int]] = [set() for _ in range(sources)]
    for item in " ".join(lists).replace(",", " ").split():
        match = _EXCLUSION.fullmatch(item)
        if not match or int(match[3] or match[2]) < int(match[2]):
            raise KemoError(f"--exclude: '{item}' is not an episode, or a range such as 5-7")
        if (sources > 1 and not match[1]) or not 1 <= int(match[1] or 1) <= sources:
            raise KemoError(f"--exclude: '{item}' needs its source, from 1 to {sources}, as in 1:{match[2]}")
        excluded[int(match[1] or 1) - 1].update(range(int(match[2]), int(match[3] or match[2]) + 1))
    return excluded
