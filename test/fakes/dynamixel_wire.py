"""Servos behind a pseudo-terminal, speaking Protocol 2.0 at the pace of a real wire.

with Wire([Servo(1), Servo(2)]) as wire:
    ...  # open wire.port, from this process or another
"""

import os
import select
import termios
import threading
import time
import tty
from collections import deque

HEADER = b"\xff\xff\xfd\x00"
BROADCAST = 0xFE
PING, STATUS, SYNC_READ, SYNC_WRITE, FAST_SYNC_READ = 0x01, 0x55, 0x82, 0x83, 0x8A


def _shifted(byte):
    value = byte << 8
    for _ in range(8):
        value = (value << 1 ^ (0x8005 if value & 0x8000 else 0)) & 0xFFFF
    return value


_CRC_STEPS = [_shifted(byte) for byte in range(256)]


def with_crc(data):
    value = 0
    for byte in data:
        value = (value << 8 ^ _CRC_STEPS[value >> 8 ^ byte]) & 0xFFFF
    return data + value.to_bytes(2, "little")


def _status(servo, data):
    body = (bytes([STATUS, _error(servo)]) + data).replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")
    return with_crc(HEADER + bytes([servo.id]) + (len(body) + 2).to_bytes(2, "little") + body)


def _error(servo):
    return 0x80 if servo.hardware_error else 0


class Wire:
    """`faults` spoil the coming exchanges, one each: "lost", "corrupt", "cut", "noise", "late" or None.

    A late reply comes just before the next one. `lose_writes` drops that many writes.
    """

    def __init__(self, servos):
        self.servos = {servo.id: servo for servo in servos}
        self.faults = deque()
        self.lose_writes = 0
        self.requests, self.replies = deque(maxlen=1000), deque(maxlen=1000)  # as bytes on the wire
        self.on_write = lambda address: None
        self.lock = threading.Lock()  # held while a request is served
        self._overdue = b""

    def __enter__(self):
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self.port = os.ttyname(slave)
        os.close(slave)  # or the driver would find the port in use
        self._plugged = True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.unplug()

    def unplug(self):
        if self._plugged:
            self._plugged = False
            self._thread.join()
            os.close(self._master)

    def _serve(self):
        buffer = b""
        readable = select.poll()
        readable.register(self._master, select.POLLIN)
        while self._plugged:
            try:
                buffer += os.read(self._master, 4096) if readable.poll(20) else b""
            except OSError:  # nobody has the port open
                time.sleep(0.01)
            while len(buffer) >= 7 and len(buffer) >= (end := 7 + int.from_bytes(buffer[5:7], "little")):
                self._take(buffer[:end])
                buffer = buffer[end:]

    def _take(self, request):
        self.requests.append(request)
        # A bare header inside a packet starts a new one, and so loses this.
        if with_crc(request[:-2]) != request or b"\xff\xff\xfd" in request[7:-2].replace(
            b"\xff\xff\xfd\xfd", b"."
        ):
            return
        instruction, body = request[7], request[8:-2].replace(b"\xff\xff\xfd\xfd", b"\xff\xff\xfd")
        speed = termios.tcgetattr(self._master)[5]
        with self.lock:
            hearing = {
                servo.id: servo
                for servo in self.servos.values()
                if not servo.unplugged and getattr(termios, f"B{servo.baud_rate}") == speed
            }
            reply = self._answer(instruction, body, hearing)
        if reply:
            servos = list(hearing.values())
            delays = sum(
                servo.return_delay for servo in servos[: 1 if instruction == FAST_SYNC_READ else None]
            )
            time.sleep((len(request) + len(reply)) * 10 / servos[0].baud_rate + delays * 2e-6)
            self._send(reply)

    def _answer(self, instruction, body, hearing):
        if instruction == PING:
            return b"".join(_status(s, s.read(0, 2) + s.read(6, 1)) for _, s in sorted(hearing.items()))
        address, size = int.from_bytes(body[:2], "little"), int.from_bytes(body[2:4], "little")
        if instruction == SYNC_WRITE:
            self._write(address, [body[at : at + 1 + size] for at in range(4, len(body), 1 + size)], hearing)
            return b""
        fast = instruction == FAST_SYNC_READ
        reply = HEADER + bytes([BROADCAST, 1 + len(body[4:]) * (size + 4), 0, STATUS]) if fast else b""
        for turn, servo_id in enumerate(body[4:]):
            servo = hearing.get(servo_id)
            if not servo or (fast and servo.firmware < (46 if 1190 <= servo.model <= 1240 else 45)):
                return reply if turn else b""  # the rest wait for it in vain
            data = servo.read(address, size)
            reply = (
                with_crc(reply + bytes([_error(servo), servo.id]) + data)
                if fast
                else reply + _status(servo, data)
            )
        return reply

    def _write(self, address, entries, hearing):
        if self.lose_writes:
            self.lose_writes -= 1
            return
        for servo in hearing.values():
            if entry := next(
                (entry for entry in entries if entry[0] in (servo.id, servo.secondary_id)), None
            ):
                servo.write(address, entry[1:], through_secondary_id=entry[0] != servo.id)
        self.on_write(address)

    def _send(self, reply):
        fault = self.faults.popleft() if self.faults else None
        sent = {
            None: reply,
            "lost": b"",
            "late": b"",
            "corrupt": reply[:10] + bytes([reply[10] ^ 0x10]) + reply[11:],
            "cut": reply[:-3],
            "noise": b"\x00\xff\xff\x13" + reply,
        }[fault]
        sent, self._overdue = self._overdue + sent, reply if fault == "late" else b""
        self.replies.append(sent)
        os.write(self._master, sent)
