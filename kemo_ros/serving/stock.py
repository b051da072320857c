"""Stands in for the metadata that a stock openpi server does not send, assuming its ALOHA inputs."""

from collections.abc import Sequence

from kemo_ros.errors import KemoError
from kemo_ros.events.settings import DetectorSettings, to_steps
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.serving.metadata import Metadata

_CAMERAS = ("cam_high", "cam_low", "cam_left_wrist", "cam_right_wrist")
_IMAGE_PX = 224
REPLAN_S = 0.5  # as in openpi's ALOHA example


def stock_metadata(joints: Sequence[str], cameras: Sequence[str], rate_hz: float) -> Metadata:
    stock_names(cameras)
    return Metadata(
        kemo_protocol=None,
        model="openpi",
        robot="",
        joints=tuple(joints),
        units=None,
        cameras=tuple(cameras),
        identities={},
        instructions=(),
        rate_hz=rate_hz,
        image_px=_IMAGE_PX,
        replan_steps=to_steps(REPLAN_S, rate_hz),
        detector=DetectorSettings(),
        visual_filter="none",
        memory=MemoryChoice(name="none"),
    )


def stock_names(cameras: Sequence[str]) -> list[str]:
    """What openpi calls each camera. One that is on no wrist is its `cam_high`."""
    names = [_stock_name(camera) for camera in cameras]
    if "cam_high" not in names or len(set(names)) < len(names):
        raise KemoError(
            f"cannot tell which of openpi's cameras {', '.join(cameras)} are; "
            "in the robot file, name them cam_high, cam_left_wrist and cam_right_wrist"
        )
    return names


def _stock_name(camera: str) -> str:
    if camera in _CAMERAS:
        return camera
    sides = [side for side in ("left", "right") if side in camera.lower() and "wrist" in camera.lower()]
    return f"cam_{sides[0]}_wrist" if sides else "cam_high"
