"""dynamixel-sdk's port and packet handlers, mended. Methods in camel case override the SDK's."""

import errno
import os
import select
import time
from contextlib import suppress
from pathlib import Path

import serial
from dynamixel_sdk import PortHandler, Protocol2PacketHandler

from kemo_ros.devices.interfaces import DeviceError

USB_SERIAL = Path("/sys/bus/usb-serial/devices")
_FACTORY_LATENCY_MS = 16
_BITS_PER_BYTE = 10
_SHORTEST_REPLY_BYTES = 11
_LONGEST_RETURN_DELAY_S = 508e-6
_MARGIN_S = 0.006


class Packets(Protocol2PacketHandler):
    def addStuffing(self, packet: list[int]) -> list[int]:
        # The SDK sends the list it passed in, and discards the stuffed copy.
        packet[:] = super().addStuffing(packet)
        return packet


class Port(PortHandler):
    """Sleeps while it waits, on the monotonic clock; the SDK's spins on the wall clock."""

    def __init__(self, device: str, name: str, baud_rate: int) -> None:
        super().__init__(name)
        self.ser = _open_alone(device, name, baud_rate)
        with suppress(ValueError):  # only some adapters have the setting
            self.ser.set_low_latency_mode(True)
        self.latency_ms = _latency_ms(name)
        self._readable = select.poll()
        self._readable.register(self.ser, select.POLLIN)
        self._received = b""
        self._sent_by = self._deadline = self._allowed_s = 0.0
        self._expired = False

    def clearPort(self) -> None:
        self._received = b""
        self.ser.reset_input_buffer()

    def writePort(self, packet: list[int]) -> int:
        self._sent_by = max(self._sent_by, time.monotonic()) + self._wire_s(len(packet))
        return self.ser.write(bytes(packet))

    def setPacketTimeout(self, packet_length: int) -> None:
        return_delays_s = packet_length // _SHORTEST_REPLY_BYTES * _LONGEST_RETURN_DELAY_S
        self.allow(self._wire_s(packet_length) + return_delays_s)

    def allow(self, reply_s: float) -> None:
        """Set how long the servos may take to answer what was just sent."""
        latency_s = (self.latency_ms or _FACTORY_LATENCY_MS) / 1000
        self._allowed_s = max(self._sent_by - time.monotonic(), 0) + reply_s + 2 * latency_s + _MARGIN_S
        self._deadline, self._expired = time.monotonic() + self._allowed_s, False

    def readPort(self, length: int) -> bytes:
        if length <= 0:  # a corrupt length field
            return b""
        if not self._received and not self._expired:
            # One look is taken even past the deadline: a reply is not lost because we were kept waiting.
            left_s = self._deadline - time.monotonic()
            if self._readable.poll(max(left_s, 0) * 1000):
                self._received = os.read(self.ser.fileno(), 4096)
                if not self._received:
                    raise OSError(errno.ENODEV, "unplugged")
            self._expired = left_s <= 0 or not self._received
        chunk, self._received = self._received[:length], self._received[length:]
        return chunk

    def isPacketTimeout(self) -> bool:
        return self._expired and not self._received

    def drain(self) -> bool:
        """Discard what arrives until the deadline, and say whether anything did."""
        discarded = 0
        while not self.isPacketTimeout():
            discarded += len(self.readPort(4096))
        return discarded > 0

    def another_follows(self) -> bool:
        """Whether a second reply comes. Retries go out one timeout apart, and their replies keep that gap."""
        self._deadline, self._expired = time.monotonic() + 1.5 * self._allowed_s, False
        return self.drain()

    def _wire_s(self, byte_count: int) -> float:
        return byte_count * _BITS_PER_BYTE / self.ser.baudrate


def _open_alone(device: str, name: str, baud_rate: int) -> serial.Serial:
    in_use = "stop that program first"
    # Other programs take no lock, and merely opening the port would change its speed under them.
    if holder := _holder(name):
        raise DeviceError(device, f"{name} is in use by {holder}", in_use)
    try:
        return serial.Serial(name, baud_rate, timeout=0, write_timeout=0.5, exclusive=True)
    except serial.SerialException as error:
        cause, next_step = {
            errno.ENOENT: ("does not exist", "plug it in, or set its port to a name in /dev/serial/by-id"),
            errno.EACCES: (
                "may not be opened by you",
                "run `sudo usermod -aG dialout $USER` and log in again",
            ),
            errno.EAGAIN: ("is in use by another program", in_use),
            errno.EBUSY: ("is in use by another program", in_use),
        }.get(
            error.errno, ("is not a working serial port", "replug it, and check its port in the robot file")
        )
        raise DeviceError(device, f"{name} {cause}", next_step) from error


def _holder(name: str) -> str | None:
    """A process that has the port open, among those this user may inspect."""
    target = os.path.realpath(name)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    if str(descriptor.readlink()) == target:
                        return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return None


def _latency_ms(name: str) -> int | None:
    """How long an FTDI adapter may hold a reply back; other adapters do not say."""
    timer = USB_SERIAL / Path(name).resolve().name / "latency_timer"
    return int(timer.read_text()) if timer.exists() else None
