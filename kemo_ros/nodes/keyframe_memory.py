"""Encodes each keyframe once, and publishes the bank. A large or remote policy does this itself."""

import time
from collections.abc import Mapping

from kemo_ros import msg
from kemo_ros.control.episode import Episode
from kemo_ros.nodes import topics
from kemo_ros.nodes.base import KemoNode
from kemo_ros.nodes.convert import keyframe_of, memory_msg
from kemo_ros.nodes.keyframe_log import KeyframeFeed
from kemo_ros.runtime.dinov2 import MODEL
from kemo_ros.runtime.encoder import Encoder
from kemo_ros.runtime.policy import load_encoder, load_write


class KeyframeMemory(KemoNode):
    def configure(self) -> None:
        run, engine = self.run, self.options.engine
        encoder: Encoder | None
        if run.mode == "replay":
            from kemo_ros.labelling.detection import dataset_encoder

            encoder = dataset_encoder(run.dataset, engine)
        else:
            encoder = load_encoder(run.bundle, engine)
        assert encoder
        self._encoder, self._model = encoder, MODEL if run.mode == "replay" else run.bundle.fingerprint
        self._method, self._width = run.memory.method(), encoder.warm(len(run.cameras)).shape[-1]
        self._write = load_write(run.bundle, engine) if run.mode == "rollout" else lambda _: {}
        self._example, self._encode_ms = run.load_examples(), 0.0
        self._memory = self.publisher(topics.MEMORY)
        self._feed, self._rebuilding = KeyframeFeed(self, self._on_keyframe), False

    def enter(self, episode: Episode, before: Episode) -> None:
        if episode.id != before.id:
            plain = self._method.writer(self._encoder.tokens, len(self.run.cameras), self._width)
            self._writer = plain.with_weights(self._write)
            for keyframe in self._example(episode.index):
                keyframe.write_to(self._writer)
            self._offered, self._rebuilding = 0, True  # the policy must never read half a memory
            self._feed.begin(episode)
            self._rebuilding = False
            self._publish()
        self.settle(episode)

    def figures(self) -> Mapping[str, object]:
        return {"encode_ms": round(self._encode_ms, 1), "engine": self._encoder.engine.name}

    def _on_keyframe(self, keyframe: msg.Keyframe) -> None:
        began_s = time.monotonic()
        keyframe_of(keyframe).write_to(self._writer)
        self._encode_ms = 1000 * (time.monotonic() - began_s)
        self.counts["keyframes"] += 1
        self._offered += 1
        if not self._rebuilding:
            self._publish()

    def _publish(self) -> None:
        self._memory.publish(memory_msg(self.episode.id, self._model, self._writer.recall, self._offered))


NODE = KeyframeMemory
