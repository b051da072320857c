"""Runs the cameras together, as a recording would: they share USB bandwidth."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kemo_ros.devices.camera_errors import label
from kemo_ros.devices.camera_feed import CameraFeed
from kemo_ros.devices.camera_health import UNMEASURED
from kemo_ros.devices.drivers import open_device
from kemo_ros.devices.interfaces import Finding
from kemo_ros.doctor.faults import fault
from kemo_ros.robot import Robot
from kemo_ros.wiring.camera import Camera

# Time for a camera that is slow to start, or needs one reset, to become healthy.
PATIENCE_S = 15.0
SETTLE_S = 3.0  # automatic exposure settles, and every camera is measured under the others' load
_SHARED_BUS = "move it to another USB controller (see `lsusb -t`), or lower its size or rate"
_SLOW = "give it more light or a fixed exposure_ms, and a port with no hub"
_DEAD = "replug it, and try another cable and a port with no hub"

Measured = tuple[dict[str, Finding], dict[str, np.ndarray]]  # by camera name: the verdict, the last picture


def measure(cameras: Sequence[Camera], robot: Robot, robot_file: Path) -> Measured:
    findings, pictures = _run(cameras, robot, robot_file)
    for camera in cameras:
        together = findings[camera.name]
        if together.next_step and any(name != camera.name for name in pictures):
            alone, picture = _run([camera], robot, robot_file)
            pictures |= picture
            if not alone[camera.name].next_step:
                detail = (
                    f"{together.detail}, with the other cameras running; alone, {alone[camera.name].detail}"
                )
                findings[camera.name] = replace(together, detail=detail, next_step=_SHARED_BUS)
    return findings, pictures


def _run(cameras: Sequence[Camera], robot: Robot, robot_file: Path) -> Measured:
    findings, pictures, feeds = {}, {}, {}
    with ExitStack() as stack:
        for camera in cameras:
            try:
                feed = CameraFeed(partial(open_device, "camera", camera, robot, robot_file), camera)
                feeds[camera] = stack.enter_context(feed)
            except Exception as error:  # noqa: BLE001
                findings[camera.name] = fault(label(camera), error)
        started_s = time.monotonic()
        while feeds and (elapsed_s := time.monotonic() - started_s) < PATIENCE_S:
            if elapsed_s > SETTLE_S and all(map(_settled, feeds.values())):
                break
            time.sleep(0.05)
        for camera, feed in feeds.items():
            findings[camera.name] = _verdict(camera, feed)
            if capture := feed.read(0):
                pictures[camera.name] = capture.image
    return findings, pictures


def _settled(feed: CameraFeed) -> bool:
    return feed.rate_hz > 0 and not feed.problem.endswith(UNMEASURED)


def _verdict(camera: Camera, feed: CameraFeed) -> Finding:
    counters = feed.counters
    del counters["unread frames"]  # nothing reads them here
    counts = "".join(f", {kind}: {count}" for kind, count in sorted(counters.items()))
    if problem := feed.problem.removeprefix(f"{label(camera)}: "):
        return Finding(label(camera), problem + counts, _SLOW if problem.startswith("slow") else _DEAD)
    return Finding(label(camera), f"{camera.width_px}x{camera.height_px} at {feed.rate_hz:.1f} Hz{counts}")
