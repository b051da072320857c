"""Whether a model, on disk or on a server, may drive a robot. Joints and cameras match by name."""

from typing import Protocol

from kemo_ros.errors import FileError
from kemo_ros.robot import Robot


class Needs(Protocol):
    """What a manifest and a server's metadata both say."""

    robot: str
    joints: tuple[str, ...]
    units: tuple[str, ...] | None
    cameras: tuple[str, ...]
    identities: dict[str, str]
    rate_hz: float


def check_fits(source: object, model: Needs, robot: Robot) -> None:
    """Refuse a robot that the model was not trained for. `source` is named in the error."""
    units = {joint.name: joint.unit for joint in robot.joints}
    if differing := sorted(set(model.joints) ^ set(units)):
        cause = f"only the {'robot' if differing[0] in units else 'model'} has joint '{differing[0]}'"
    elif missing := [name for name in model.cameras if name not in robot.camera_names]:
        cause = f"it needs a camera named '{missing[0]}'"
    elif model.units and (robot_units := tuple(units[name] for name in model.joints)) != model.units:
        cause = f"its joints are in {', '.join(model.units)}, the robot's in {', '.join(robot_units)}"
    elif model.rate_hz != robot.step_rate_hz:
        cause = f"it runs at {model.rate_hz:g} Hz, the robot at {robot.step_rate_hz} Hz"
    elif model.robot != robot.name:
        cause = f"it was trained on the robot '{model.robot}'"
    else:
        return
    raise FileError(source, f"does not fit the robot '{robot.name}': {cause}")


def check_cameras(source: object, model: Needs, robot: Robot) -> None:
    """Refuse cameras other than those it was trained through: two of them may have traded places."""
    for name in model.cameras:
        trained, present = model.identities.get(name), robot.identities[name]
        if trained not in (None, present):
            cause = f"was trained with {trained} as camera '{name}', which is now {present}"
            raise FileError(source, f"{cause}; if it sees the same view, pass --other-cameras")
