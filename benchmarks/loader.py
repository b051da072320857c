"""Random training samples a second, against LeRobotDataset, on datasets that LeRobot wrote.

Needs KEMO_TEST_DATA, KEMO_LEROBOT_PYTHON and `make torchcodec`. The method is in docs/training.md.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from recording import RATE_HZ, real_footage, resident_mb

from kemo_ros.data.dataset import Dataset
from kemo_ros.events.detector import Event
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.training.batches import prefetch
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache, ImageCache
from kemo_ros.training.histories import Histories, memory_frames
from kemo_ros.training.loader import Loader
from kemo_ros.training.samples import Samples

EPISODES, STEPS, IMAGE_PX, CHUNK_ROWS, BATCH_SIZE = 2, 300, 224, 50, 32
TOKENS, WIDTH = 256, 2048  # pi0.5's
# The paper's 30,000 batches of 32, over 150 demonstrations of 830 frames.
DRAWS_PER_FRAME = 30_000 * 32 / (150 * 830)
# Each dataset's image size and encoder. The last two are what a user could do to speed LeRobot up.
DATASETS = {
    "640x480 AV1": ((640, 480), {}),
    "640x480 H.264": ((640, 480), {"vcodec": "h264", "fast_decode": 1}),
    "224x168 H.264": ((224, 168), {"vcodec": "h264", "fast_decode": 1}),
}


def lerobot(job: str, *arguments: object) -> dict[str, float]:
    ours = ("LD_LIBRARY_PATH", "_ROS_WHEELS_BOOTSTRAP_COMPLETE")
    variables = {name: value for name, value in os.environ.items() if name not in ours}
    codec = Path(os.environ["KEMO_LEROBOT_PYTHON"]).parents[1] / "torchcodec"
    variables |= {"PYTHONPATH": str(codec / "site"), "LD_LIBRARY_PATH": str(codec / "lib")}
    script = Path(__file__).with_name("loader_lerobot.py")
    command = [os.environ["KEMO_LEROBOT_PYTHON"], "-P", script, job, json.dumps(arguments, default=str)]
    done = subprocess.run(command, env=variables | {"HF_HUB_OFFLINE": "1"}, capture_output=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout.splitlines()[-1])


def dataset(folder: Path, name: str) -> Path:
    root, (size_px, encoder) = folder / name.replace(" ", "-"), DATASETS[name]
    if not root.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            footage, joints, draft = (Path(scratch, part) for part in ("footage.npy", "joints.npy", "draft"))
            resized = [
                [cv2.resize(image, size_px, interpolation=cv2.INTER_AREA) for image in images]
                for images in real_footage(STEPS)
            ]
            np.save(footage, resized)
            np.save(joints, np.random.default_rng(0).random((EPISODES, STEPS, 14), np.float32))
            lerobot("write", draft, footage, joints, RATE_HZ, encoder)
            draft.rename(root)
    return root


def prepare(roots: list[Path], cache: Path) -> tuple[Loader, int, int]:
    """A loader of every frame, with a full memory of pi0.5's size; its frames; and its images' bytes."""
    samples = Samples([Dataset(root) for root in roots], CHUNK_ROWS / RATE_HZ, 1 / RATE_HZ)
    images = ImageCache(cache / "images", samples, samples.all_frames, IMAGE_PX)
    events = [Event(step, step, 1.0, 1.0, True, "", step) for step in range(10, STEPS, STEPS // 8)]
    keyframes = [events] * len(samples.spans)

    def encode(images: np.ndarray) -> np.ndarray:
        """Tokens of the right size. An encoder's time is the model's, not the loader's."""
        return np.ones((*images.shape[:2], TOKENS, WIDTH), np.float16)

    method = MemoryChoice(name="kemo").method()
    tokens = FrameCache(
        cache / "tokens", samples, memory_frames(samples, keyframes, method), IMAGE_PX, encode
    )
    histories = Histories(samples, keyframes, tokens, method, 0.3, cache / "memory")
    size = sum(path.stat().st_size for path in images.folder.iterdir())
    return Loader(samples, histories, images=images), len(samples.frames), size


def rate(loader: Loader, workers: int, seconds: float) -> float:
    draws = (Draw((0, step), range(BATCH_SIZE)) for step in itertools.count())
    with closing(prefetch(loader, draws, workers)) as batches:
        start_s, count = time.monotonic(), 0
        while time.monotonic() - start_s < seconds:
            count += len(next(batches)["images"])
        return count / (time.monotonic() - start_s)


def compare(root: Path, name: str, workers: int, seconds: float) -> list[dict[str, object]]:
    peers = lerobot("load", root, RATE_HZ, CHUNK_ROWS, BATCH_SIZE, workers, seconds)
    decoder, peer = max(peers.items(), key=lambda item: item[1])
    with tempfile.TemporaryDirectory(dir=root.parent) as cache:
        start_s = time.monotonic()
        loader, frames, size = prepare([root], Path(cache))
        frame_s = (time.monotonic() - start_s) / frames
        ours = rate(loader, workers, seconds)
    videos = sum(path.stat().st_size for path in root.rglob("*.mp4"))
    print(
        f"{name}: LeRobot {', '.join(f'{it:.0f}/s with {backend}' for backend, it in peers.items())}; "
        f"we prepare {1 / frame_s:.0f} frames/s, at {size / frames / 1e3:.0f} kB each "
        f"({size / videos:.1f} times the videos)",
        file=sys.stderr,
    )
    rates = {"once prepared": ours, "with preparation": 1 / (1 / ours + frame_s / DRAWS_PER_FRAME)}
    return [
        {
            "name": f"loader, {name} against {decoder}, {how}",
            "ours": it,
            "peer": peer,
            "ratio": it / peer,
            "unit": "samples/s",
        }
        for how, it in rates.items()
    ]


def growth(root: Path, copies: int, workers: int, seconds: float) -> None:
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        roots = [shutil.copytree(root, Path(scratch, str(copy))) for copy in range(copies)]
        loader, frames, size = prepare(roots, Path(scratch, "cache"))
        for stretch in range(1, 4):
            speed = rate(loader, workers, seconds)
            print(
                f"{frames} frames, {size / 1e6:.0f} MB of images, after {stretch * seconds:.0f} s: "
                f"{speed:.0f} samples/s, {resident_mb():.0f} MB resident"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the datasets here, for the next run")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=5.0, help="for each measurement")
    parser.add_argument(
        "--growth", type=int, metavar="COPIES", help="instead, our memory on that many copies"
    )
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if args.growth:
            growth(dataset(folder, "224x168 H.264"), args.growth, args.workers, args.seconds)
            return
        rows = [
            row
            for name in DATASETS
            for row in compare(dataset(folder, name), name, args.workers, args.seconds)
        ]
    lines = (
        f"{row['name']}: {row['ours']:.0f} against {row['peer']:.0f}, {row['ratio']:.1f}x" for row in rows
    )
    print(json.dumps({"rows": rows}) if args.json else "\n".join(lines))


if __name__ == "__main__":
    main()
