"""One chain of servos: signed reads with bounded retries, and writes that are read back."""

import operator
import termios
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from dynamixel_sdk import (
    BROADCAST_ID,
    COMM_RX_TIMEOUT,
    COMM_SUCCESS,
    ERRBIT_ALERT,
    INST_PING,
    PKT_ERROR,
    PKT_ID,
)

from kemo_ros.devices.dynamixel import table
from kemo_ros.devices.dynamixel.port import Packets, Port
from kemo_ros.devices.dynamixel.table import Register
from kemo_ros.devices.dynamixel.wiring import DynamixelWiring
from kemo_ros.devices.interfaces import DeviceError

_QUICK_ATTEMPTS = 3  # in the control loop
_PATIENT_ATTEMPTS = 8
_PING_SLOT_S = 0.003  # servos answer a broadcast ping in turn, by id
_PING_REPLY_BITS = 140

Values = dict[int, int]  # by servo id
Agrees = Callable[[int, int], bool]  # whether the value stored will do for the one written
_Reply = tuple[int, int, Sequence[int]]  # servo id, error byte, data


class _NoAnswer(Exception):
    def __init__(self, kind: str, servo: int) -> None:
        self.kind, self.servo = kind, servo


class Bus:
    """For one thread. `counters` holds failed exchanges by kind."""

    def __init__(self, device: str, wiring: DynamixelWiring) -> None:
        self.device, self.ids = device, wiring.all_ids
        self.port = Port(device, wiring.port, wiring.baud_rate)
        self.counters: Counter[str] = Counter()
        self.stamp_ns = 0  # when the newest answer was asked for
        self.alerting = False  # whether that answer flagged a hardware alert
        self._packets = Packets()
        self._fast = False
        self._failure: _NoAnswer | None = None  # of the newest exchange

    def close(self) -> None:
        self.port.closePort()

    def identify(self) -> Values:
        """Return every servo's model, and choose the quickest read that they all know."""
        models = self.read(table.MODEL)
        for servo, model in models.items():
            if model not in table.X_SERIES:
                cause = f"servo {servo} is model {model}, which is not of the X series"
                raise DeviceError(self.device, cause, "only X-series servos are supported")
        firmware = self.read(table.FIRMWARE)
        self._fast = all(table.has_fast_read(models[servo], firmware[servo]) for servo in self.ids)
        return models

    def poll(self, register: Register) -> Values | None:
        """Every servo's value, or None after a few failures."""
        return self._read(register, self.ids, _QUICK_ATTEMPTS)

    def read(self, register: Register, ids: Sequence[int] | None = None) -> Values:
        values = self._read(register, ids or self.ids, _PATIENT_ATTEMPTS)
        if values is None:
            raise self.silence()
        return values

    def silence(self) -> DeviceError:
        """The error for a read that has just failed."""
        assert self._failure
        fault = "does not answer" if self._failure.kind == "lost" else f"gives {self._failure.kind} replies"
        next_step = "check the arm's power and that servo's cable, then run `kemo doctor`"
        return DeviceError(self.device, f"servo {self._failure.servo} {fault}", next_step)

    def send(self, register: Register, values: Mapping[int, int]) -> None:
        """Write in one packet, which nothing acknowledges."""
        entries = b"".join(
            bytes([servo]) + value.to_bytes(register.size, "little", signed=register.signed)
            for servo, value in values.items()
        )
        with self._connected():
            self._packets.syncWriteTxOnly(self.port, register.address, register.size, entries, len(entries))

    def write(self, register: Register, values: Mapping[int, int], agrees: Agrees = operator.eq) -> None:
        """Write until every value reads back."""
        # EEPROM wears, so it is written only where it differs.
        pending = self._differing(register, values, agrees) if register.in_eeprom else values
        for attempt in range(_QUICK_ATTEMPTS):
            if pending:
                if attempt:
                    self.counters["rewritten"] += 1
                self.send(register, pending)
                pending = self._differing(register, pending, agrees)
        for servo, value in pending.items():
            cause = f"servo {servo} refuses {register.name} {value}"
            raise DeviceError(self.device, cause, "support the arm, and switch its power off and on")

    def write_all(self, register: Register, value: int) -> None:
        self.write(register, dict.fromkeys(self.ids, value))

    def alerts(self) -> dict[int, str]:
        """The hardware alerts of each servo that has any, by name."""
        return {
            servo: " and ".join(name for bit, name in table.ALERTS.items() if bits >> bit & 1) or str(bits)
            for servo, bits in self.read(table.HARDWARE_ERROR).items()
            if bits
        }

    def scan(self, baud_rate: int, highest_id: int) -> list[int]:
        """Switch to a baud rate and list who answers there."""
        found = []
        with self._connected():
            self.port.ser.baudrate = baud_rate
            self._packets.txPacket(self.port, [0, 0, 0, 0, BROADCAST_ID, 3, 0, INST_PING, 0, 0])
            self.port.allow((highest_id + 1) * (_PING_SLOT_S + _PING_REPLY_BITS / baud_rate))
            while not self.port.isPacketTimeout():
                packet, result = self._packets.rxPacket(self.port, False)
                if result == COMM_SUCCESS:
                    found.append(packet[PKT_ID])
        return found

    def _differing(self, register: Register, values: Mapping[int, int], agrees: Agrees) -> Values:
        if not values:
            return {}
        stored = self.read(register, tuple(values))
        return {servo: value for servo, value in values.items() if not agrees(stored[servo], value)}

    def _read(self, register: Register, ids: Sequence[int], attempts: int) -> Values | None:
        with self._connected():
            for _ in range(attempts):
                stamp_ns = time.time_ns()
                try:
                    replies = self._exchange(register, ids)
                except _NoAnswer as failure:
                    self._failure = failure
                    self.counters[failure.kind] += 1
                    self.port.drain()  # the line is shared, and other servos may still be talking
                    continue
                self._failure, self.stamp_ns = None, stamp_ns
                self.alerting = any(error & ERRBIT_ALERT for _, error, _ in replies)
                return {
                    servo: int.from_bytes(data, "little", signed=register.signed)
                    for servo, _, data in replies
                }
        return None

    def _exchange(self, register: Register, ids: Sequence[int]) -> list[_Reply]:
        # A retry takes the plain read, whose separate replies show which servo is at fault.
        fast = self._fast and not self._failure
        self._packets.syncReadTx(self.port, register.address, register.size, ids, len(ids), fast)
        if fast:
            body = self._receive(BROADCAST_ID, len(ids) * (register.size + 4) - 2, ids[0])
            starts = range(0, len(body), register.size + 4)  # error, id, data, running CRC
            replies = [(body[at + 1], body[at], body[at + 2 : at + 2 + register.size]) for at in starts]
        else:
            bodies = [self._receive(servo, 1 + register.size, servo) for servo in ids]
            replies = [(servo, body[0], body[1:]) for servo, body in zip(ids, bodies, strict=True)]
        for servo, (sender, error, _) in zip(ids, replies, strict=True):
            if sender != servo or error & ~ERRBIT_ALERT:
                raise _NoAnswer("corrupt", servo)
        # Replies are not numbered. If a second follows, the first answered the request we had given up on.
        if self._failure and self.port.another_follows():
            raise _NoAnswer("late", ids[0])
        return list(replies)

    def _receive(self, sender: int, size: int, servo: int) -> list[int]:
        """One reply, from its error byte up to its CRC. The SDK's own readers drop that byte."""
        packet, result = self._packets.rxPacket(self.port, sender == BROADCAST_ID)
        if result != COMM_SUCCESS:
            raise _NoAnswer("lost" if result == COMM_RX_TIMEOUT else "corrupt", servo)
        if packet[PKT_ID] != sender:
            raise _NoAnswer("lost", servo)
        if packet[PKT_ID + 1] | packet[PKT_ID + 2] << 8 != size + 3:  # with the instruction and CRC
            raise _NoAnswer("corrupt", servo)
        return packet[PKT_ERROR : PKT_ERROR + size]

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except (OSError, termios.error) as error:
            self.port.is_using = False
            cause = f"{self.port.port_name} has gone"
            raise DeviceError(self.device, cause, "check its USB cable, then start again") from error
