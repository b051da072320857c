"""What `kemo doctor` says about a YAM's bus."""

import json
import subprocess
from collections.abc import Iterator

from kemo_ros.devices.interfaces import DeviceError, Finding
from kemo_ros.devices.yam import interpreter
from kemo_ros.devices.yam.link import SILENCE_S, observe
from kemo_ros.devices.yam.wire import INSTALL_I2RT, Message
from kemo_ros.devices.yam.wiring import YamLeaderWiring, YamWiring

_BITRATE = 1_000_000
_GRIPPER_MOTOR = 7


def examine(device: str, wiring: YamWiring) -> list[Finding]:
    try:
        if state := observe(device, wiring.channel):
            lines = [_running(state)]
        else:
            report = _probe(device, wiring)
            lines = [_interface(wiring.channel, report["interface"]), *_arm(wiring, report)]
    except DeviceError as error:
        lines = [(error.cause, error.next_step)]
    return [Finding(device, *line) for line in lines]


def _running(state: Message) -> tuple[str, str]:
    pid = state["pid"]
    if state["age_s"] > SILENCE_S:
        return "its driver has stopped measuring", f"support the arm, then release it with `kill -9 {pid}`"
    if state["commanded"]:
        return f"in use through its driver, process {pid}; every motor answers", ""
    return f"left powered by its driver; every motor answers; `kill {pid}` parks and releases it", ""


def _probe(device: str, wiring: YamWiring) -> Message:
    process = interpreter.start(
        device, wiring, "probe", wiring.channel, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    output, errors = process.communicate()
    if process.returncode or not output:
        cause = errors.strip().rpartition("\n")[2]
        raise DeviceError(
            device, f"its bus could not be examined ({cause})", "check iproute2 and i2rt are installed"
        )
    return json.loads(output.splitlines()[-1])


def _interface(channel: str, interface: Message | None) -> tuple[str, str]:
    bring_up = (
        f"run `sudo ip link set {channel} down; sudo ip link set {channel} up type can bitrate {_BITRATE}`"
    )
    if interface is None:
        return (
            f"there is no CAN interface {channel}",
            "plug in its adapter, and compare `channel` with `ip link`",
        )
    if not interface["up"]:
        return f"{channel} is down", bring_up
    if interface["bitrate"] not in (_BITRATE, None):  # a serial adapter does not report one
        return f"{channel} runs at {interface['bitrate']} bit/s, not {_BITRATE}", bring_up
    if interface["state"] == "BUS-OFF":
        return f"{channel} is off after too many errors", f"check the cable, then {bring_up}"
    return f"{channel} is up at {interface['bitrate'] or 'an unreported'} bit/s", ""


def _arm(wiring: YamWiring, report: Message) -> Iterator[tuple[str, str]]:
    if "import_error" in report:
        yield f"i2rt does not load ({report['import_error']})", INSTALL_I2RT
        return
    yield "i2rt loads", ""
    if "in_use" in report:
        yield f"another program is driving {wiring.channel}", "park the arm and end that program"
    if "motors" not in report:
        return
    leads, answering = isinstance(wiring, YamLeaderWiring), report["motors"]
    expected = list(range(1, _GRIPPER_MOTOR + (not leads)))
    missing = [motor for motor in expected if motor not in answering]
    if not answering:
        next_step = "switch on the arm's power supply, and check its CAN cable"
    elif answering != expected and (_GRIPPER_MOTOR in answering if leads else report["handle"]):
        next_step = f"this is a {'follower' if leads else 'leader'}; correct `channel` in the robot file"
    elif missing:
        next_step = f"check the cable into motor {missing[0]}, and that a new motor was given that id"
    else:
        next_step = ""
    yield f"motors expected: {_ids(expected)}; answering: {_ids(answering)}", next_step
    if leads and report["handle"]:
        yield "the teaching handle answers", ""
    elif leads:
        yield "the teaching handle does not answer", "check the cable from motor 6 to the handle"


def _ids(motors: list[int]) -> str:
    return " ".join(map(str, motors)) or "none"
