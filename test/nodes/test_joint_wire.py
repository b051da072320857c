import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("rclpy")
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState

from kemo_ros.errors import KemoError
from kemo_ros.nodes.joint_wire import JointWire

NAMES = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=9)
JOINTS = st.dictionaries(NAMES, st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=9)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(JOINTS, st.integers(0, 2 * 10**18))
def test_rclpy_reads_what_we_write_and_we_read_what_it_writes(joints, stamp_ns):
    names, positions = list(joints), list(joints.values())
    wire = JointWire(names)
    ours = wire.write(stamp_ns, np.array(positions))
    message = deserialize_message(ours, JointState)
    assert (message.name, list(message.position), list(message.effort)) == (names, positions, [])
    assert message.header.stamp.sec * 10**9 + message.header.stamp.nanosec == stamp_ns
    message.name, message.position = ["someone else's", *names[::-1]], [1.0, *positions[::-1]]
    message.velocity, message.header.frame_id = message.position, "base"
    for data in (ours, serialize_message(message)):
        stamp_read_ns, read = wire.read(data)
        assert (stamp_read_ns, read.tolist()) == (stamp_ns, positions)


@pytest.mark.parametrize(
    ("names", "positions", "cause"),
    [("ab", [0.0, np.nan], "not finite"), ("ac", [0.0, 0.0], "'b' is missing"), ("ab", [], "0 values")],
)
def test_bad_joints_are_refused(names, positions, cause):
    with pytest.raises(KemoError, match=cause):
        JointWire("ab").read(serialize_message(JointState(name=list(names), position=positions)))
