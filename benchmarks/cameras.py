"""What one camera costs, through the feed that the camera node reads. Needs KEMO_TEST_DATA."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fakes import realsense, v4l2
from fakes.camera_fixtures import open_feed
from fakes.camera_rig import CameraRig, footage

FRAMES, LATENCY_S = 900, 0.02


def measure(rig: CameraRig, driver: str, frames: list[np.ndarray]) -> str:
    with open_feed(rig.add(driver, driver, frames, latency_s=LATENCY_S)) as feed:
        feed.read(10)
        started_s, delays_ms = time.process_time(), []
        for _ in range(FRAMES):
            stamp_ns = feed.read(10).stamp_ns
            delays_ms.append((time.time_ns() - stamp_ns) / 1e6 - LATENCY_S * 1000)
        cpu_ms = (time.process_time() - started_s) * 1000 / FRAMES
        delays = "p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(delays_ms, (50, 99)))
        return f"{driver}: {cpu_ms:.2f} ms of CPU a frame; arrival to reader {delays}; {dict(feed.counters)}"


def main() -> None:
    frames = footage(min(Path(os.environ["KEMO_TEST_DATA"]).glob("cr5-banana/**/*.mp4")))
    with tempfile.TemporaryDirectory() as folder:
        rig = CameraRig(folder)
        realsense.install(rig, setattr)
        v4l2.install(rig, setattr)
        for driver in ("realsense", "uvc"):
            print(measure(rig, driver, frames))


if __name__ == "__main__":
    main()
