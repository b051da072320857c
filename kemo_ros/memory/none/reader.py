"""A reader that passes tokens through."""

from kemo_ros.memory.method import Method
from kemo_ros.memory.reader import Reader


class PassThrough(Reader):
    def __init__(self, method: Method, width: int, cameras: int) -> None:
        super().__init__()


READER = PassThrough
