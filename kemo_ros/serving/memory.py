"""One client's memory on the server: always what a writer makes of the keyframes that the client lists."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kemo_ros.errors import KemoError
from kemo_ros.events.pictures import Images
from kemo_ros.memory.method import Recall, Writer
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.runtime.policy import Policy
from kemo_ros.serving.tokens import TokenCache
from kemo_ros.serving.wire import RESEND

_Key = tuple[int, bool]
_NO_EPISODE = object()


@dataclass(frozen=True)
class _Pixels:
    digest: bytes
    images: Images | None = dataclasses.field(default=None, compare=False)


class ClientMemory:
    """A listed keyframe's frame is its images, or None if they came before. A refusal changes nothing."""

    def __init__(self, policy: Policy, cache: TokenCache) -> None:
        self._policy, self._cache = policy, cache
        self._episode: object = _NO_EPISODE
        self._written: dict[_Key, Keyframe[_Pixels]] = {}
        self._writer: Writer[_Pixels] = Writer()

    def keys(self, episode: object) -> list[_Key]:
        """Those of the episode's last list."""
        return list(self._written) if episode == self._episode else []

    def recall(self, episode: object, listed: Sequence[Keyframe[Images | None]]) -> Recall:
        written = self._written if episode == self._episode else {}
        wanted = {keyframe.key: self._identify(keyframe, written) for keyframe in listed}
        continues = episode == self._episode and self._continues(wanted)
        due = [keyframe for key, keyframe in wanted.items() if not (continues and key in written)]
        if lost := [k.id for k in due if k.frame.images is None and k.frame.digest not in self._cache]:
            raise KemoError(f"{RESEND} {lost[0]}: this server no longer holds them")
        self._episode = _NO_EPISODE  # if the encoder fails, a half-written memory must not be continued
        if not continues:
            self._writer = self._policy.writer_of(self._tokens)
        for keyframe in due:
            keyframe.write_to(self._writer)
        self._cache.trim()
        self._episode = episode
        self._written = {
            key: dataclasses.replace(k, frame=_Pixels(k.frame.digest)) for key, k in wanted.items()
        }
        return self._writer.recall

    def _identify(
        self, keyframe: Keyframe[Images | None], written: dict[_Key, Keyframe[_Pixels]]
    ) -> Keyframe[_Pixels]:
        if keyframe.frame is not None:
            pixels = _Pixels(self._cache.digest(keyframe.frame), keyframe.frame)
            return Keyframe(
                keyframe.id, pixels, keyframe.joints, keyframe.sampled, keyframe.action, keyframe.kind
            )
        if keyframe.key not in written:
            raise KemoError(f"{RESEND} {keyframe.id}: this connection has not seen them in this episode")
        return written[keyframe.key]

    def _continues(self, wanted: dict[_Key, Keyframe[_Pixels]]) -> bool:
        """Whether the list only adds to its end, and leaves out nothing that is still recalled."""
        kept = [key for key in self._written if key in wanted]
        recalled = self._writer.recall.keyframe_ids
        return (
            list(wanted)[: len(kept)] == kept
            and bool(kept or not self._written)
            and all(wanted[key].frame == self._written[key].frame for key in kept)
            and all(wanted[key].kind == self._written[key].kind for key in kept)
            and all(key in wanted for key in self._written if key[0] in recalled)
        )

    def _tokens(self, pixels: _Pixels) -> np.ndarray:
        return self._cache.tokens(pixels.digest, pixels.images)
