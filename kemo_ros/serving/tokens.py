"""The encoded keyframes of all a server's clients."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from kemo_ros.events.pictures import Images

_MAX_BYTES = 512 << 20


class TokenCache:
    """Keyed by pixels, so clients cannot mix keyframes up, and one that reconnects costs no encoding."""

    def __init__(self, encode: Callable[[Images], np.ndarray], max_bytes: int = _MAX_BYTES) -> None:
        self._encode, self._room_bytes = encode, max_bytes
        self._tokens: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self.encoded = 0

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._tokens

    @staticmethod
    def digest(images: Images) -> bytes:
        return hashlib.sha256(np.asarray(images).data).digest()

    def tokens(self, digest: bytes, images: Images | None) -> np.ndarray:
        """`images` are needed only if the digest is not held."""
        if digest not in self._tokens:
            assert images is not None
            self._tokens[digest] = self._encode(images)
            self._room_bytes -= self._tokens[digest].nbytes
            self.encoded += 1
        self._tokens.move_to_end(digest)
        return self._tokens[digest]

    def trim(self) -> None:
        """Drop the least recently used. Between requests only, so that none loses what it checked for."""
        while self._room_bytes < 0:
            self._room_bytes += self._tokens.popitem(last=False)[1].nbytes
