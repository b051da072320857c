"""What `kemo events` costs: `joints` alone as a dataset grows, and `vision` against the frames it needs.

`peer` sets it against embedding every frame in eager torch.
Needs KEMO_TEST_DATA. The method is in docs/events.md.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.events.settings import DETECTORS
from kemo_ros.labelling.detection import dataset_detection
from kemo_ros.labelling.episodes import label_episodes
from kemo_ros.runtime.dinov2 import IMAGE_PX, dinov2_module
from kemo_ros.runtime.encoder import Encoder

DATA = Path(os.environ["KEMO_TEST_DATA"])
RATE_HZ, EPISODE_FRAMES = 50, 2000
SIZES = (50, 500, 2000)
BATCH = 8


def write_aloha(root: Path, episodes: int) -> None:
    """ALOHA's recordings, five to an episode and repeated, as LeRobot v2.1 with unnamed joints."""
    path = next(DATA.glob("aloha-sim-transfer-cube/joints-50-episodes/*.arrow"))
    table = pa.ipc.open_stream(path).read_all().select(["observation.state", "action"])
    features = {name: {"dtype": "float32", "shape": [14]} for name in table.column_names}
    info = {"codebase_version": "v2.1", "fps": RATE_HZ, "chunks_size": 1000, "features": features}
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info | {"data_path": "{episode_index}.parquet"}))
    with (root / "meta/episodes.jsonl").open("w") as listing:
        for index in range(episodes):
            rows = table.slice(index * EPISODE_FRAMES % len(table), EPISODE_FRAMES)
            pq.write_table(
                rows.append_column("episode_index", [np.full(len(rows), index)]), root / f"{index}.parquet"
            )
            print(json.dumps({"episode_index": index, "length": len(rows)}), file=listing)


def joints() -> None:
    for episodes in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            write_aloha(Path(folder), episodes)
            for detector in DETECTORS:
                kemo = Path(sys.executable).with_name("kemo")
                started_s = time.perf_counter()
                child = subprocess.Popen(
                    [kemo, "events", folder, "--no-vision", "--detector", detector], stdout=subprocess.DEVNULL
                )
                _, status, usage = os.wait4(child.pid, 0)
                assert status == 0
                wall_s, cpu_s = time.perf_counter() - started_s, usage.ru_utime + usage.ru_stime
                recorded_s = episodes * EPISODE_FRAMES / RATE_HZ
                print(
                    f"{detector:6}{recorded_s / 3600:5.1f} h: {cpu_s:5.1f} s of CPU ({wall_s:.1f} s wall), "
                    f"{recorded_s / cpu_s:5.0f}x real time, {usage.ru_maxrss / 1024:.0f} MB"
                )


@contextlib.contextmanager
def calls(owner: type, name: str) -> Iterator[list[tuple[Any, ...]]]:
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as spy:
        yield (made := [])
    made += [call.args for call in spy.call_args_list]


def vision() -> None:
    for name in ("cr5-banana", "so101-frozen"):
        for detector in DETECTORS:
            compare(Dataset(DATA / name), detector)


def compare(dataset: Dataset, detector: str) -> None:
    """CPU time for labelling, against only decoding the same frames and embedding the same images."""
    detection = dataset_detection(dataset, detector, True, "auto")
    wanted = defaultdict(list)
    with calls(Encoder, "_encode") as runs:
        for episode in dataset.episodes:
            with calls(Frames, "fitted") as looks:
                list(label_episodes(dataset, [episode], detection, {}))
            wanted[episode.index] += [look[1:] for look in looks]
    if not any(wanted.values()):
        print(f"{dataset.root.name:14}{detector:6}needs no frame")
        return
    labelling_s, floor_s = [], []
    for _ in range(3):
        started_s = time.process_time()
        dataset_detection(dataset, detector, False, "auto")
        list(label_episodes(dataset, dataset.episodes, detection, {}))
        labelling_s.append((middle_s := time.process_time()) - started_s)
        for episode in dataset.episodes:
            with Frames(dataset, episode) as frames:
                for look in sorted(wanted[episode.index]):
                    frames.fitted(*look)
        for arguments in runs:
            Encoder._encode(*arguments)
        floor_s.append(time.process_time() - middle_s)
    print(
        f"{dataset.root.name:14}{detector:6}{sum(map(len, wanted.values()))} frames decoded, "
        f"{len(runs)} embedded: {min(labelling_s):.2f} s against {min(floor_s):.2f} s, "
        f"{min(labelling_s) / min(floor_s):.2f}x"
    )


def peer(episodes: int) -> dict[str, object]:
    """CPU time a frame, with one thread in each encoder. Loading the models is left out of both."""
    import torch

    torch.set_num_threads(1)
    dataset, module = Dataset(DATA / "cr5-banana"), dinov2_module().eval()
    detection = dataset_detection(dataset, "auto", True, "auto")
    started_s = time.process_time()
    dataset_detection(dataset, "auto", False, "auto")
    list(label_episodes(dataset, dataset.episodes, detection, {}))
    ours_ms = 1000 * (time.process_time() - started_s) / sum(episode.length for episode in dataset.episodes)

    chosen, started_s = dataset.episodes[:episodes], time.process_time()
    for episode in chosen:
        with Frames(dataset, episode) as frames, torch.inference_mode():
            for first in range(0, episode.length, BATCH):
                steps = range(first, min(first + BATCH, episode.length))
                module(torch.from_numpy(np.concatenate([frames.fitted(step, IMAGE_PX) for step in steps])))
    peer_ms = 1000 * (time.process_time() - started_s) / sum(episode.length for episode in chosen)
    figures = {"ours": round(ours_ms, 2), "peer": round(peer_ms, 2), "ratio": round(peer_ms / ours_ms, 1)}
    return {"name": "labelling", **figures, "unit": "ms of CPU a frame"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["joints", "vision", "peer"], default="peer")
    parser.add_argument("--episodes", type=int, default=1, help="for torch, whose every frame costs the same")
    parser.add_argument("--json", action="store_true", help="for `peer`")
    args = parser.parse_args()
    if args.part != "peer":
        {"joints": joints, "vision": vision}[args.part]()
    else:
        row = peer(args.episodes)
        print(
            json.dumps({"rows": [row]})
            if args.json
            else "{ours} against {peer} {unit}: {ratio}x".format(**row)
        )
