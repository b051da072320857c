"""kemo events: find the keyframes in a dataset."""

import argparse
import math
from pathlib import Path
from typing import Any

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.data.dataset import Dataset
from kemo_ros.errors import FileError
from kemo_ros.events.settings import DETECTORS
from kemo_ros.labelling.detection import dataset_detection
from kemo_ros.labelling.episodes import EpisodeLabels, label_episodes
from kemo_ros.labelling.labels_file import read_labels, write_labels
from kemo_ros.labelling.report import write_report


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--detector",
        choices=DETECTORS,
        default="auto",
        help="auto (default) calibrates itself on the dataset; paper is the published detector",
    )
    parser.add_argument("--no-vision", action="store_true", help="use the joints alone")
    arguments.add_engine(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=arguments.path, help="a LeRobot dataset")
    parser.add_argument("--episode", type=arguments.index, help="label only this episode")
    add_detector_arguments(parser)
    parser.add_argument("--report", type=arguments.path, metavar="F", help="write an HTML page to inspect")
    parser.add_argument("--save-labels", type=arguments.path, metavar="F", help="write a new labels file")
    parser.add_argument("--labels", type=arguments.path, metavar="F", help="apply a corrected labels file")


def run(args: argparse.Namespace) -> Result:
    dataset = Dataset(args.dataset)
    episodes = dataset.episodes if args.episode is None else [dataset.episode(args.episode)]
    _check_outputs(dataset.root, args.save_labels, args.report)
    corrections = read_labels(args.labels, dataset, args.detector) if args.labels else {}
    detection = dataset_detection(dataset, args.detector, not args.no_vision, args.engine, threads=0)
    labelled = list(label_episodes(dataset, episodes, detection, corrections))
    if args.save_labels:
        write_labels(args.save_labels, dataset, args.detector, labelled)
    if args.report:
        write_report(args.report, dataset, detection, labelled)
    text = "\n".join(_describe(labels, dataset.rate_hz) for labels in labelled)
    return Result(text, {"detector": args.detector, "episodes": [_row(labels) for labels in labelled]})


def _check_outputs(root: Path, labels: Path | None, report: Path | None) -> None:
    for path in filter(None, (labels, report)):
        if path.resolve().is_relative_to(root.resolve()):
            raise FileError(path, "is inside the dataset, which this command never writes to")
    # The name keeps a slip from putting a page over some other file.
    if report and (report.suffix.lower() not in (".html", ".htm") or report.is_dir() or report == labels):
        raise FileError(report, "a report needs a file of its own, with a name that ends in .html")
    if labels and labels.exists():
        raise FileError(labels, "already exists and may hold your corrections; choose a new file")


def _describe(labels: EpisodeLabels, rate_hz: float) -> str:
    times = ", ".join(f"{event.step / rate_hz:.1f}" for event in labels.keyframes)
    return f"episode {labels.episode.index}: " + (f"keyframes at {times} s" if times else "no keyframes")


def _row(labels: EpisodeLabels) -> dict[str, Any]:
    return {
        "index": labels.episode.index,
        "keyframes": [event.step for event in labels.keyframes],
        "candidates": [
            {
                "step": event.step,
                "confirmed_step": event.confirmed_step,
                "saliency": None if math.isnan(event.saliency) else event.saliency,
                "visual_change": None if math.isnan(event.visual_change) else event.visual_change,
                "accepted": event.accepted,
                "reason": event.reason,
            }
            for event in labels.events
        ],
    }
