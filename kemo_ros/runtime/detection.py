"""A detector's settings together with its visual filter, ready for any number of episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from kemo_ros.events.detector import EventDetector, Frame
from kemo_ros.events.settings import DetectorSettings
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.encoder import Encoder, Images


@dataclass(frozen=True)
class Detection:
    settings: DetectorSettings
    rate_hz: float
    joint_names: Sequence[str]
    encoder: Encoder | None  # None: motion alone

    @classmethod
    def of_bundle(cls, bundle: Bundle, encoder: Encoder) -> Self:
        manifest = bundle.manifest
        return cls(manifest.detector, manifest.rate_hz, manifest.joints, encoder)

    def detector(self, look: Callable[[Frame], Images]) -> EventDetector[Frame]:
        """For one episode. `look` gives a frame's images, at the encoder's size."""
        encoder = self.encoder
        embed = (lambda frame: encoder.embedding(look(frame))) if encoder else None
        return EventDetector(self.settings, self.rate_hz, self.joint_names, embed)
