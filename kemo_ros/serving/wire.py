"""openpi's message format: msgpack, with each array as a map under byte-string keys."""

import re
from typing import Any

import msgpack
import numpy as np

from kemo_ros.errors import KemoError

MAX_MESSAGE_BYTES = 64 << 20
MAX_KEYFRAMES = 256  # in one request
RESEND = "send the images of keyframe"  # how a refusal starts if it only asks for those
# A byte on the wire can become fifty in memory, so a size limit is not enough.
_MAX_VALUES = 100_000
_MAX_ENTRIES = 4096
_PLAIN_TYPE = re.compile(r"[<>|=]?[biufSU][0-9]{1,5}|bool|(u?int|float)[0-9]{1,2}")


def pack(message: Any) -> memoryview:
    packer = msgpack.Packer(default=_describe, autoreset=False)
    packer.pack(message)
    return packer.getbuffer()


def _describe(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(f"cannot send a {type(value).__name__}")
    data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    return {b"__ndarray__": True, b"data": data, b"dtype": value.dtype.str, b"shape": value.shape}


def unpack(data: bytes | memoryview) -> dict[str, Any]:
    """A message as a map. Its arrays are read-only."""
    room = _MAX_VALUES

    def counted(values: Any) -> Any:
        nonlocal room
        if (room := room - 1 - len(values)) < 0:
            raise ValueError(f"it holds more than {_MAX_VALUES} values outside arrays")
        return values

    try:
        message = msgpack.unpackb(
            data,
            object_hook=lambda entries: _restore(counted(entries)),
            list_hook=counted,
            max_array_len=_MAX_ENTRIES,
            max_map_len=_MAX_ENTRIES,
        )
    except (ValueError, TypeError, KeyError, OverflowError, msgpack.UnpackException) as error:
        cause = str(error) or type(error).__name__
        raise KemoError(f"the message is not in openpi's msgpack format: {cause:.200}") from error
    if not isinstance(message, dict):
        raise KemoError(f"the message is a {type(message).__name__}, not a map")
    return message


def _restore(entries: dict[Any, Any]) -> Any:
    if b"__ndarray__" not in entries and b"__npgeneric__" not in entries:
        return entries
    name = entries[b"dtype"]
    # An object array would be pointers chosen by the sender.
    if not (isinstance(name, str) and _PLAIN_TYPE.fullmatch(name)):
        raise ValueError("an array's dtype must be a plain number or text, such as '<f4'")
    if b"__npgeneric__" in entries:
        return entries[b"data"]
    return np.frombuffer(entries[b"data"], name).reshape(entries[b"shape"])
