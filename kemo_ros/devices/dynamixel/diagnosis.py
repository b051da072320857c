"""What `kemo doctor` says about one arm. It only reads."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import get_args

from dynamixel_sdk import MAX_ID

from kemo_ros.devices.dynamixel import table
from kemo_ros.devices.dynamixel.arm import alert_error
from kemo_ros.devices.dynamixel.bus import Bus
from kemo_ros.devices.dynamixel.calibration import Calibration, find_servos
from kemo_ros.devices.dynamixel.wiring import BaudRate, DynamixelWiring
from kemo_ros.devices.interfaces import DeviceError, Finding
from kemo_ros.robot import Robot

_TIMED_S = 0.5
_TOLERATED_FAILURES = 0.05  # of exchanges
_LATENCY_RULE = 'ACTION=="add", SUBSYSTEM=="usb-serial", DRIVER=="ftdi_sio", ATTR{latency_timer}="1"'


def examine(
    device: str,
    wiring: DynamixelWiring,
    robot: Robot,
    calibration: Path,
    check_ready: Callable[[Bus, Calibration], None],
) -> list[Finding]:
    """`check_ready` raises whatever else would stop this arm from opening."""
    findings: list[Finding] = []
    calibrated = None
    try:
        calibrated = Calibration.load(device, calibration, wiring, robot.joints_of(wiring))
    except DeviceError as error:
        findings.append(_fault(error))
    try:
        with closing(Bus(device, wiring)) as bus:
            findings.extend(_latency(bus))
            findings.append(roll_call := _roll_call(bus, wiring))
            if roll_call.next_step:
                return findings
            servos = find_servos(bus, wiring)
            findings.extend(_fault(alert_error(device, *alert)) for alert in bus.alerts().items())
            findings.append(_rate(bus, wiring, robot.step_rate_hz))
            if calibrated:
                calibrated.check_servos(device, servos)
                check_ready(bus, calibrated)
                findings.append(Finding(device, "calibrated"))
    except DeviceError as error:
        findings.append(_fault(error))
    return findings


def _fault(error: DeviceError) -> Finding:
    return Finding(error.device, error.cause, error.next_step)


def _listed(ids: Iterable[int]) -> str:
    return " ".join(map(str, sorted(ids))) or "none"


def _latency(bus: Bus) -> Iterator[Finding]:
    if (latency_ms := bus.port.latency_ms) is not None:
        next_step = f"put `{_LATENCY_RULE}` in /etc/udev/rules.d/99-kemo.rules, and replug it"
        yield Finding(bus.device, f"USB latency timer {latency_ms} ms", next_step if latency_ms > 1 else "")


def _roll_call(bus: Bus, wiring: DynamixelWiring) -> Finding:
    expected = set(bus.ids)
    nearby = min(max(expected) + 8, MAX_ID)  # a ping takes longer for every id that it waits for
    found = set(bus.scan(wiring.baud_rate, nearby))
    if expected - found:
        found.update(bus.scan(wiring.baud_rate, MAX_ID))
    detail = f"{wiring.port} at {wiring.baud_rate} baud: expected ids {_listed(expected)}"
    detail += f", answering {_listed(found)}"
    if not (missing := expected - found):
        return Finding(bus.device, detail)
    for baud_rate in get_args(BaudRate):
        if baud_rate != wiring.baud_rate and (others := bus.scan(baud_rate, nearby)):
            next_step = (
                f"set baud_rate: {baud_rate} in the robot file"
                if expected <= set(others)
                else f"in Dynamixel Wizard, give servo {_listed(others)} its id and {wiring.baud_rate} baud"
            )
            return Finding(bus.device, f"{detail}; {_listed(others)} at {baud_rate} baud", next_step)
    if not found:
        next_step = "switch on the arm's power, and check the cable from the adapter to the first servo"
    elif found - expected:
        next_step = (
            f"correct ids in the robot file, or renumber {_listed(found - expected)} in Dynamixel Wizard"
        )
    else:
        next_step = f"check the cable into servo {min(missing)}, and that no two servos share an id"
    return Finding(bus.device, detail, next_step)


def _rate(bus: Bus, wiring: DynamixelWiring, needed_hz: int) -> Finding:
    bus.counters.clear()
    durations_s: list[float] = []
    while sum(durations_s) < _TIMED_S:
        start = time.monotonic()
        bus.poll(table.POSITION)
        durations_s.append(time.monotonic() - start)
    rate_hz, failures = 1 / statistics.median(durations_s), bus.counters.total()
    detail = f"{rate_hz:.0f} reads a second, {failures} failures in {len(durations_s)} reads"
    if failures > max(2, _TOLERATED_FAILURES * len(durations_s)):
        return Finding(bus.device, detail, "reseat or replace the servo cables, and check the power supply")
    if rate_hz >= needed_hz:
        return Finding(bus.device, detail)
    next_step = (
        "set every servo to 1000000 baud in Dynamixel Wizard, and baud_rate to match"
        if wiring.baud_rate < 1000000
        else "plug the adapter straight into the computer, not into a hub"
    )
    return Finding(bus.device, f"{detail}; steps need {needed_hz}", next_step)
