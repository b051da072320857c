"""Keeps two programs on this computer from commanding the same arms."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from kemo_ros.errors import KemoError
from kemo_ros.files import digest
from kemo_ros.nodes.environment import ros_domain


@contextmanager
def claim(ros_name: str, refusal: str) -> Iterator[None]:
    """Hold a name in this ROS domain, or raise KemoError with `refusal`."""
    # An abstract address reaches as far as loopback does, and vanishes with its process.
    with socket.socket(socket.AF_UNIX) as held:
        try:
            held.bind(f"\0kemo_ros/{digest(ros_domain(), ros_name)}")
        except OSError as error:
            raise KemoError(refusal) from error
        yield
