"""What recording costs: `peer` against LeRobot's recorder, `growth` over 500 episodes, `live` at 30 Hz.

Needs KEMO_TEST_DATA, and for `peer` also KEMO_LEROBOT_PYTHON. The method is in docs/datasets.md.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.data.recording import Recording, Row, Take
from kemo_ros.data.video import x264_options
from kemo_ros.robot import Robot
from kemo_ros.step import step_time_ns

RATE_HZ, WIDTH_PX, HEIGHT_PX = 30, 640, 480
# Each camera's dataset and first episode: two that move with an arm, and one at rest.
SOURCES = (("cr5-banana", 0), ("cr5-banana", 3), ("so101-frozen", 0))
_H264 = {"vcodec": "h264", "threads": 1}
# Each H.264 quality is set for about the PSNR of LeRobot's defaults.
PEERS = {
    "LeRobot, defaults (AV1)": {},
    "LeRobot, AV1, one thread": {"threads": 1},
    "LeRobot, H.264": _H264 | {"crf": 25.5},
    "LeRobot, H.264 ultrafast": _H264 | {"preset": "ultrafast", "crf": 24.5},
    "LeRobot, given our settings": _H264
    | {"g": 10, "crf": None, "extra_options": x264_options(WIDTH_PX, HEIGHT_PX)},
}


def real_footage(steps: int) -> np.ndarray:
    """(steps, cameras, height, width, 3), cropped and rescaled so that no codec meets its own block grid."""
    footage = np.empty((steps, len(SOURCES), HEIGHT_PX, WIDTH_PX, 3), np.uint8)
    for camera, (name, first) in enumerate(SOURCES):
        dataset, step = Dataset(Path(os.environ["KEMO_TEST_DATA"]) / name), 0
        for episode in dataset.episodes[first:]:
            with Frames(dataset, episode) as frames:
                for index in range(min(episode.length, steps - step)):
                    cropped = frames.raw(index)[0][3:-4, 5:-6]
                    footage[step, camera] = cv2.resize(
                        cropped, (WIDTH_PX, HEIGHT_PX), interpolation=cv2.INTER_CUBIC
                    )
                    step += 1
    return footage


def rig() -> Robot:
    robot = Robot.load()
    size = {"width_px": WIDTH_PX, "height_px": HEIGHT_PX}
    cameras = [it.model_copy(update={"name": f"camera{n}", **size}) for n, it in enumerate(robot.cameras)]
    return robot.model_copy(update={"cameras": tuple(cameras)})


def play(take: Take, footage: np.ndarray, steps: int, paced: bool = True) -> np.ndarray:
    """Add `steps` steps, looping the footage, and return the time that each `add` took."""
    joints, start_s, adds_s = np.random.default_rng().random((steps, 14)), time.monotonic(), np.zeros(steps)
    for step, images in zip(range(steps), itertools.cycle(footage)):
        if paced:
            time.sleep(max(0, start_s + step / RATE_HZ - time.monotonic()))
        stamp_ns, before_s = step_time_ns(0, step, RATE_HZ), time.monotonic()
        take.add(Row(joints[step], joints[step], images, stamp_ns, [stamp_ns] * len(images)))
        adds_s[step] = time.monotonic() - before_s
    return adds_s


def psnr_db(root: Path, footage: np.ndarray) -> float:
    """In RGB, from the squared error of all frames, with one decoder for every recorder."""
    dataset = Dataset(root)
    with Frames(dataset, dataset.episodes[0]) as frames:
        error = sum(
            cv2.norm(np.array(frames.raw(i)), images, cv2.NORM_L2SQR) for i, images in enumerate(footage)
        )
    return 10 * np.log10(255**2 * footage.size / error)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def peer(folder: Path) -> None:
    footage = real_footage(10 * RATE_HZ)
    np.save(folder / "footage.npy", footage)
    with Recording(folder / "kemo_ros", rig()) as recording:
        cpu_s = time.process_time()
        play(take := recording.begin("benchmark"), footage, len(footage))
        end_s = time.monotonic()
        take.save()
        results = {"kemo_ros": {"cpu_s": time.process_time() - cpu_s, "save_s": time.monotonic() - end_s}}
    script = Path(__file__).with_name("recording_lerobot.py")
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    for name, encoder in PEERS.items():
        arguments = [script, folder / "footage.npy", folder / name, str(RATE_HZ), json.dumps(encoder)]
        command = [os.environ["KEMO_LEROBOT_PYTHON"], *arguments]
        results[name] = json.loads(
            subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
        )
    rows = []
    for name, result in results.items():
        size_mb = sum(path.stat().st_size for path in (folder / name).rglob("*.mp4")) / 1e6
        print(
            f"{name:28} CPU {result['cpu_s']:5.2f} s  PSNR {psnr_db(folder / name, footage):.2f} dB  "
            f"video {size_mb:5.2f} MB  save {result['save_s']:.2f} s",
            file=sys.stderr,
        )
        ours_s, peer_s = results["kemo_ros"]["cpu_s"], result["cpu_s"]
        rows.append({"name": f"recording, against {name}", "ours": ours_s, "peer": peer_s})
    # The headline is against the cheapest of LeRobot's own presets that gives a file of comparable size.
    best = min(rows[1:4], key=lambda row: row["peer"]) | {"name": "recording"}
    rows = [row | {"ratio": row["peer"] / row["ours"], "unit": "CPU s"} for row in (best, *rows[4:])]
    print(json.dumps({"rows": rows}))


def growth(folder: Path) -> None:
    footage, readings = real_footage(RATE_HZ // 2), []
    baseline_mb = resident_mb()
    with Recording(folder / "dataset", rig()) as recording:
        for _ in range(500):
            play(take := recording.begin("benchmark"), footage, len(footage), paced=False)
            while take.backlog:
                time.sleep(0.002)
            start_s, cpu_s = time.monotonic(), time.process_time()
            take.save()
            readings.append(
                (time.monotonic() - start_s, time.process_time() - cpu_s, resident_mb() - baseline_mb)
            )
    for first, last in ((1, 1), (2, 21), (241, 260), (481, 500), (500, 500)):
        wall_s, cpu_s, memory_mb = np.median(readings[first - 1 : last], axis=0)
        print(f"{first}-{last}: save {wall_s * 1e3:.0f} ms, CPU {cpu_s * 1e3:.0f} ms, {memory_mb:.0f} MB")
    start_s = time.monotonic()
    with Recording(folder / "dataset", rig()):
        print(f"resuming: {(time.monotonic() - start_s) * 1e3:.0f} ms")
    start_s = time.monotonic()
    Dataset(folder / "dataset")
    print(f"opening to read: {(time.monotonic() - start_s) * 1e3:.0f} ms")


def live(folder: Path) -> None:
    footage = real_footage(10 * RATE_HZ)
    baseline_mb = resident_mb()
    with Recording(folder / "dataset", rig()) as recording:
        take = recording.begin("benchmark")
        for minute in (1, 2):
            adds_s = play(take, footage, 60 * RATE_HZ)
            end_s = time.monotonic()
            summary, take = take.save(), recording.begin("benchmark")
            print(
                f"minute {minute}: {summary.frames} frames, add p99 {np.quantile(adds_s, 0.99):.4f} s, "
                f"next after {time.monotonic() - end_s:.2f} s, {resident_mb() - baseline_mb:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    benchmarks = {"peer": peer, "growth": growth, "live": live}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=benchmarks)
    parser.add_argument("--json", action="store_true", help="`peer` always ends with its rows")
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks[parser.parse_args().name](Path(scratch))
