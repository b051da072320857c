"""A detector's settings together with its encoder, ready for any number of episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from kemo_ros.events.auto import AutoDetector
from kemo_ros.events.detector import EventDetector, Frame
from kemo_ros.events.paper import PaperDetector
from kemo_ros.events.pictures import Sight
from kemo_ros.events.settings import AutoSettings, DetectorSettings
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.encoder import Encoder, Images


@dataclass(frozen=True)
class Detection:
    settings: AutoSettings | DetectorSettings
    rate_hz: float
    joint_names: Sequence[str]
    encoder: Encoder | None  # None: motion alone

    @classmethod
    def of_bundle(cls, bundle: Bundle, encoder: Encoder | None) -> Self:
        manifest = bundle.manifest
        return cls(manifest.detector, manifest.rate_hz, manifest.joints, encoder)

    def detector(self, look: Callable[[Frame], Images]) -> EventDetector[Frame]:
        """For one episode. `look` gives a frame's images, at the encoder's size."""
        encoder = self.encoder
        if isinstance(self.settings, AutoSettings):
            sight = Sight(look, encoder.tokens) if encoder else None
            return AutoDetector(self.settings, self.rate_hz, self.joint_names, sight)
        embed = (lambda frame: encoder.embedding(look(frame))) if encoder else None
        return PaperDetector(self.settings, self.rate_hz, self.joint_names, embed)
