"""Finds what is on a CAN bus, and prints it as JSON. It only reads: no motor is enabled or disabled."""

import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from kemo_ros.devices.yam.wire import Message

MOTOR_IDS = range(1, 8)
_REPLY_OFFSET = 16
_REGISTER_FRAME, _READ, _ID_REGISTER = 0x7FF, 0x33, 8
_HANDLE_FRAME = 0x50E


def open_bus(channel: str) -> Any:
    import can

    return can.Bus(interface="socketcan", channel=channel)


def in_use(bus: Any) -> bool:
    """Whether another program is talking to the motors, which are silent unless asked."""
    return _hears(bus, lambda frame: frame.arbitration_id - _REPLY_OFFSET in MOTOR_IDS)


def _hears(bus: Any, wanted: Callable[[Any], bool]) -> bool:
    deadline_s = time.monotonic() + 0.05
    while frame := bus.recv(max(deadline_s - time.monotonic(), 0.0)):
        if wanted(frame):
            return True
        if time.monotonic() > deadline_s:
            break
    return False


def _answers(bus: Any, frame_id: int, data: list[int], reply_id: int) -> bool:
    import can

    for _ in range(2):
        try:
            bus.send(can.Message(arbitration_id=frame_id, data=data, is_extended_id=False))
        except can.CanError:  # with nothing powered to acknowledge them, frames fill the queue
            return False
        if _hears(bus, lambda frame: frame.arbitration_id == reply_id):
            return True
    return False


def _interface(channel: str) -> Message | None:
    listing = subprocess.run(["ip", "-json", "-details", "link", "show"], capture_output=True, check=True)
    for link in json.loads(listing.stdout):
        if link["ifname"] == channel and link["link_type"] == "can":
            details = link.get("linkinfo", {}).get("info_data", {})
            bitrate = details.get("bittiming", {}).get("bitrate")
            return {"up": "UP" in link["flags"], "bitrate": bitrate, "state": details.get("state")}
    return None


def main(channel: str) -> Message:
    interface = _interface(channel)
    report: Message = {"interface": interface}
    try:
        importlib.import_module("i2rt.robots.get_robot")
    except ImportError as error:
        return report | {"import_error": str(error)}
    if interface and interface["up"]:
        with open_bus(channel) as bus:
            if in_use(bus):
                return report | {"in_use": True}
            report["motors"] = [
                motor
                for motor in MOTOR_IDS
                if _answers(
                    bus, _REGISTER_FRAME, [motor, 0, _READ, _ID_REGISTER, 0, 0, 0, 0], motor + _REPLY_OFFSET
                )
            ]
            report["handle"] = _answers(bus, _HANDLE_FRAME, [0xFF, 0x02], _HANDLE_FRAME + 1)
    return report


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
