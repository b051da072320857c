import errno
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import dynamixel_sdk
import pytest
import serial
from fakes.dynamixel_servo import XL330, XM430, Servo
from fakes.dynamixel_wire import Wire

from kemo_ros.devices.dynamixel import table
from kemo_ros.devices.dynamixel.bus import Bus
from kemo_ros.devices.dynamixel.wiring import DynamixelLeaderWiring
from kemo_ros.devices.interfaces import DeviceError

STUFFED = -131073  # FF FF FD FF on the wire


def open_bus(port, ids=(1,)):
    joints = [f"joint{servo}" for servo in ids]
    wiring = DynamixelLeaderWiring(name="arm", driver="dynamixel", port=str(port), joints=joints, ids=ids)
    return closing(Bus("arm", wiring))


@contextmanager
def chain(*servos):
    with Wire(servos) as wire, open_bus(wire.port, [servo.id for servo in servos]) as bus:
        yield wire, bus


@pytest.fixture(params=["plain", "fast"])
def trio(request):
    firmware = 46 if request.param == "fast" else 44
    with chain(*(Servo(i, shaft=100 * i, firmware=firmware) for i in (1, 2, 3))) as (wire, bus):
        bus.identify()
        yield wire, bus


def test_sync_read_matches_the_published_packets():
    with chain(Servo(1, shaft=166), Servo(2, shaft=2079)) as (wire, bus):
        assert bus.read(table.POSITION) == {1: 166, 2: 2079}
        assert wire.requests[-1] == bytes.fromhex("FFFFFD00 FE 0900 82 8400 0400 0102 CEFA")
        assert wire.replies[-1].startswith(bytes.fromhex("FFFFFD00 01 0800 55 00 A6000000 8CC0"))


def test_fast_sync_read_matches_the_published_reply():
    with chain(Servo(3, shaft=166), Servo(7, shaft=2079), Servo(4, shaft=1023)) as (wire, bus):
        bus.identify()
        assert [bus.read(table.POSITION) for _ in range(3)] == [{3: 166, 7: 2079, 4: 1023}] * 3
        published = "FFFFFD00 FE 1900 55 0003A60000008408 00071F08000016CA 0004FF030000D19E"
        assert bytes.fromhex(published) in wire.replies


def test_the_emulator_answers_the_published_ping():
    with (
        Wire([Servo(1, model=1030, firmware=38)]) as wire,
        serial.Serial(wire.port, 10**6, timeout=5) as port,
    ):
        port.write(bytes.fromhex("FFFFFD00 01 0300 01 194E"))
        assert port.read(14) == bytes.fromhex("FFFFFD00 01 0700 55 00 0604 26 655D")


@pytest.mark.parametrize(
    ("model", "firmware", "fast"),
    [(XM430, 44, False), (XM430, 45, True), (XL330, 45, False), (XL330, 46, True)],
)
def test_fast_reads_need_every_firmware_to_know_them(model, firmware, fast):
    with chain(Servo(1), Servo(2, model=model, firmware=firmware)) as (wire, bus):
        bus.identify()
        for _ in range(3):
            bus.read(table.POSITION)
        assert any(request[7] == 0x8A for request in wire.requests) == fast


def test_a_goal_that_needs_stuffing_arrives_where_the_sdk_alone_loses_it():
    servo = Servo(1, mode=4)
    with Wire([servo]) as wire:
        port = dynamixel_sdk.PortHandler(wire.port)
        port.openPort()
        writer = dynamixel_sdk.GroupSyncWrite(port, dynamixel_sdk.PacketHandler(2.0), 116, 4)
        writer.addParam(1, list(STUFFED.to_bytes(4, "little", signed=True)))
        writer.txPacket()
        port.closePort()
        with open_bus(wire.port) as bus:
            assert bus.read(table.GOAL_POSITION) == {1: 0}
            bus.write(table.GOAL_POSITION, {1: STUFFED})
    assert servo.goal == STUFFED


@pytest.mark.parametrize("ticks", [-1, -5000, STUFFED, 2**31 - 1])
def test_positions_are_signed(trio, ticks):
    wire, bus = trio
    wire.servos[2].shaft = ticks
    assert bus.read(table.POSITION) == {1: 100, 2: ticks, 3: 300}


@pytest.mark.parametrize(
    ("fault", "kinds"), [("lost", {"lost"}), ("corrupt", {"corrupt"}), ("cut", {"corrupt"})]
)
def test_a_spoilt_reply_is_retried_and_counted(trio, fault, kinds):
    wire, bus = trio
    wire.faults.append(fault)
    assert bus.read(table.POSITION) == {1: 100, 2: 200, 3: 300}
    assert kinds <= set(bus.counters)


def test_noise_before_a_reply_is_skipped(trio):
    wire, bus = trio
    wire.faults.extend(["noise"] * 20)
    assert bus.read(table.POSITION) == {1: 100, 2: 200, 3: 300}


def test_a_late_reply_is_never_taken_for_a_new_one(trio):
    wire, bus = trio
    wire.faults.extend(["lost", "lost", "late"])
    assert bus.poll(table.POSITION) is None
    time.sleep(0.1)
    wire.servos[1].shaft = 111
    assert bus.read(table.POSITION)[1] == 111


def test_on_a_link_slower_than_the_timeout_one_register_is_never_taken_for_another(monkeypatch):
    monkeypatch.setattr("kemo_ros.devices.dynamixel.port._MARGIN_S", 0.2)  # beyond a busy computer's stalls
    with chain(Servo(1, shaft=100, goal=7)) as (wire, bus):
        send, timers = wire._send, []

        def send_later(reply):
            timers.append(timer := threading.Timer(0.35, send, [reply]))
            timer.start()

        monkeypatch.setattr(wire, "_send", send_later)
        position, goal = bus.poll(table.POSITION), bus.poll(table.GOAL_POSITION)
        for timer in timers:
            timer.join()
    assert position in (None, {1: 100})
    assert goal in (None, {1: 7})
    assert bus.counters["late"]


def test_retries_are_bounded_and_name_the_silent_servo(trio):
    wire, bus = trio
    wire.servos[2].unplugged = True
    wire.requests.clear()
    assert bus.poll(table.POSITION) is None
    assert len(wire.requests) <= 3
    with pytest.raises(DeviceError, match="servo 2 does not answer"):
        bus.read(table.POSITION)


def test_waiting_sleeps_rather_than_spins(trio, monkeypatch):
    wire, bus = trio
    wire.faults.extend(["lost"] * 3)
    looks, read_port = [], bus.port.readPort
    monkeypatch.setattr(bus.port, "readPort", lambda length: looks.append(length) or read_port(length))
    assert bus.poll(table.POSITION) is None
    assert len(looks) < 10


def test_alerts_are_flagged_and_named(trio):
    wire, bus = trio
    wire.servos[3].hardware_error = 0b100100
    assert bus.read(table.POSITION)[3] == 300
    assert bus.alerting
    assert bus.alerts() == {3: "overheating and overload"}


def test_a_lost_write_is_repeated_and_a_refused_one_is_named(trio):
    wire, bus = trio
    wire.lose_writes = 2
    bus.write(table.GOAL_POSITION, {1: 5, 2: 6})
    assert (wire.servos[1].goal, wire.servos[2].goal, bus.counters["rewritten"]) == (5, 6, 2)
    with pytest.raises(DeviceError, match="servo 2 refuses Goal Position 5000"):
        bus.write(table.GOAL_POSITION, {1: 7, 2: 5000})


def test_eeprom_is_written_only_where_it_differs(trio):
    wire, bus = trio
    wire.servos[1].return_delay = 0
    bus.write_all(table.RETURN_DELAY, 0)
    assert [len(servo.writes) for servo in wire.servos.values()] == [0, 1, 1]


def test_an_unplugged_adapter_is_a_device_error(trio):
    wire, bus = trio
    wire.unplug()
    with pytest.raises(DeviceError, match="has gone; check its USB cable"):
        bus.poll(table.POSITION)
    with pytest.raises(DeviceError, match="has gone"):
        bus.send(table.GOAL_POSITION, {1: 0})


def test_a_servo_with_another_control_table_is_refused():
    with chain(Servo(1, model=350)) as (_, bus), pytest.raises(DeviceError, match="not of the X series"):
        bus.identify()


def test_a_port_that_another_program_has_open_is_refused_and_left_to_it():
    script = "import sys; port = open(sys.argv[1], 'rb'); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        Wire([Servo(1)]) as wire,
        subprocess.Popen([sys.executable, "-c", script, wire.port], **pipes) as other,
    ):
        other.stdout.readline()
        with pytest.raises(DeviceError, match=rf"in use by .*process {other.pid}"):
            open_bus(wire.port)
        assert other.poll() is None
        assert not wire.requests


def test_the_lock_refuses_a_holder_that_cannot_be_seen(monkeypatch):
    monkeypatch.setattr("kemo_ros.devices.dynamixel.port._holder", lambda _: None)
    with chain(Servo(1)) as (wire, _), pytest.raises(DeviceError, match="in use by another program"):
        open_bus(wire.port)


def test_ports_that_will_not_open_say_what_to_do(tmp_path, monkeypatch):
    port = tmp_path / "port"
    with pytest.raises(DeviceError, match="does not exist; plug it in"):
        open_bus(port)
    port.touch()
    with pytest.raises(DeviceError, match="is not a working serial port"):
        open_bus(port)

    def deny(*_):  # file modes do not stop root
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr("os.open", deny)
        with pytest.raises(DeviceError, match="usermod -aG dialout"):
            open_bus(port)
