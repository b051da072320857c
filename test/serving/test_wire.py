import contextlib

import msgpack
import numpy as np
import pytest
from fakes.serving import decode, encode

from kemo_ros.errors import KemoError
from kemo_ros.serving.address import server_url
from kemo_ros.serving.wire import pack, unpack


def array(dtype, data=b"\0" * 8, shape=(1,)):
    return msgpack.packb({"a": {b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": shape}})


@pytest.mark.parametrize(
    "value", [np.arange(24, dtype=">f4").reshape(2, 3, 4).T, np.zeros((0, 3), np.uint8), np.array(2.5)]
)
def test_arrays_are_byte_for_byte_openpis(value):
    assert bytes(pack({"a": value})) == encode({"a": value})
    np.testing.assert_array_equal(unpack(encode({"a": value}))["a"], value, strict=True)
    np.testing.assert_array_equal(decode(pack({"a": value}))["a"], value, strict=True)


def test_a_numpy_scalar_arrives_as_a_number():
    assert unpack(msgpack.packb({"id": {b"__npgeneric__": True, b"data": 7, b"dtype": "<i8"}})) == {"id": 7}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "incomplete"),
        (msgpack.packb([1]), "a list, not a map"),
        (array("|O"), "plain number"),
        (array("i4,i4"), "plain number"),
        (array("<f8", shape=(10**9,)), "cannot reshape"),
        (b"\x91" * 5000 + b"\0", "StackError"),
        (msgpack.packb({"a": [[[]] * 1000] * 1000}), "more than 100000 values"),
    ],
    ids=range(7),
)
def test_a_bad_message_is_refused_by_name(data, cause):
    with pytest.raises(KemoError, match=cause):
        unpack(data)


def test_damaged_messages_raise_nothing_else():
    rng, message = np.random.default_rng(0), encode({"state": np.zeros(2), "keyframes": [{"id": 3}]})
    survivors = 0
    for _ in range(3000):
        damaged = bytearray(message)
        damaged[rng.integers(len(message))] = rng.integers(256)
        with contextlib.suppress(KemoError):
            survivors += isinstance(unpack(bytes(damaged)), dict)
    assert 0 < survivors < 3000


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("box", "ws://box:8000"),
        (" box:9 ", "ws://box:9"),
        ("[::1]", "ws://[::1]:8000"),
        ("wss://box/a", "wss://box/a"),
    ],
)
def test_addresses_as_people_type_them(typed, url):
    assert server_url(typed) == url


@pytest.mark.parametrize("typed", ["http://box", "ws://", "box:port", "ws://me:secret@box", "box?key=secret"])
def test_a_bad_address_is_refused_without_repeating_a_secret(typed):
    with pytest.raises(KemoError, match="address") as refusal:
        server_url(typed)
    assert "secret" not in str(refusal.value)
