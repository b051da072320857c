"""A writer that keeps nothing."""

from collections.abc import Callable

import numpy as np

from kemo_ros.events.detector import Frame
from kemo_ros.memory.method import Method, Writer


class NoMemory(Method):
    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        return Writer()


METHOD = NoMemory
