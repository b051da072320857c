"""Reading an emulated leader at 200 Hz: our driver against dynamixel-sdk's own group reads.

The servos run in this process and answer at the pace of the wire. Each reader runs in a process of its own.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dynamixel_sdk
import numpy as np

from kemo_ros.devices.drivers import open_device
from kemo_ros.robot import Robot

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fakes.dynamixel import ALOHA, emulated_rig

RATE_HZ, SECONDS = 200, 5


def measure(name: str, read: Callable[[], object]) -> None:
    durations_ms, cpu_s, start = [], time.process_time(), time.monotonic()
    while (asked := time.monotonic()) < start + SECONDS:
        read()
        durations_ms.append((time.monotonic() - asked) * 1000)
        time.sleep(max(0, start + len(durations_ms) / RATE_HZ - time.monotonic()))
    cpu_ms = (time.process_time() - cpu_s) * 1000 / len(durations_ms)
    took = "p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(durations_ms, (50, 99)))
    print(
        f"  {name}: {len(durations_ms) / SECONDS:.0f} Hz, {cpu_ms:.2f} ms of CPU a read, {took}", flush=True
    )


def ours(robot_file: Path) -> None:
    robot = Robot.load(robot_file)
    with open_device("leader", robot.leaders[0], robot, robot_file) as leader:
        measure("kemo_ros", leader.read)


def sdk(robot_file: Path) -> None:
    wiring = Robot.load(robot_file).leaders[0]
    port = dynamixel_sdk.PortHandler(wiring.port)
    port.setBaudRate(wiring.baud_rate)
    group = dynamixel_sdk.GroupSyncRead(port, dynamixel_sdk.PacketHandler(2.0), 132, 4)
    for servo in wiring.all_ids:
        group.addParam(servo)
    for name, request in (("SDK, Sync Read", group.txRxPacket), ("SDK, Fast Sync Read", group.fastSyncRead)):
        measure(name, lambda request=request: (request(), [group.getData(i, 132, 4) for i in wiring.ids]))


def main() -> None:
    for baud_rate in (1000000, 57600):
        print(f"Nine servos at {baud_rate} baud", flush=True)
        leaders = [arm.model_dump() | {"baud_rate": baud_rate} for arm in Robot.load(ALOHA).leaders]
        with (
            tempfile.TemporaryDirectory() as folder,
            emulated_rig(ALOHA, Path(folder), leaders=leaders) as rig,
        ):
            for reader in (ours, sdk):
                process = multiprocessing.get_context("spawn").Process(target=reader, args=[rig.robot_file])
                process.start()
                process.join()


if __name__ == "__main__":
    main()
