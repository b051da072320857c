"""kemo events: find the keyframes in a dataset."""

import argparse

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.labelling.detection import dataset_detection
from kemo_ros.labelling.signals import detector_signals


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--detector", default="paper", help="paper: the published detector")
    parser.add_argument("--no-vision", action="store_true", help="use the joints alone")
    arguments.add_engine(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=arguments.path, help="a LeRobot dataset")
    parser.add_argument("--episode", type=arguments.index, help="label only this episode")
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> Result:
    dataset = Dataset(args.dataset)
    episodes = dataset.episodes if args.episode is None else [dataset.episode(args.episode)]
    detection = dataset_detection(dataset, args.detector, not args.no_vision, args.engine)
    rows = []
    for episode in episodes:
        with Frames(dataset, episode) as frames:
            detector = detection.detector(lambda index: frames.fitted(index, detection.encoder.image_px))
            signals = detector_signals(dataset, episode)
            events = [event for index, row in enumerate(signals) if (event := detector.push(row, index))]
        keyframes = [event.step for event in events if event.accepted]
        rows.append({"index": episode.index, "keyframes": keyframes})
    return Result("\n".join(f"episode {row['index']}: {row['keyframes']}" for row in rows), {"episodes": rows})
