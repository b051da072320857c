"""What a client must know of a policy. A server sends it first, on every connection."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import pydantic
from pydantic import Field, PositiveFloat, PositiveInt

from kemo_ros.errors import KemoError
from kemo_ros.events.settings import AutoSettings, Calibrated
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.runtime.bundle import Bundle, shipped_copy
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.dinov2 import load_dinov2
from kemo_ros.runtime.policy import load_encoder, shares_encoder
from kemo_ros.serving.wire import MAX_MESSAGE_BYTES
from kemo_ros.settings import Settings, describe

PROTOCOL = 1
_MAX_INSTRUCTIONS = 100


class Metadata(Settings):
    """The fields that it shares with a bundle's manifest mean the same."""

    kemo_protocol: Literal[1] | None  # None: made up for a stock openpi server, which describes nothing
    model: str  # a fingerprint
    robot: str
    joints: tuple[str, ...] = Field(min_length=1)
    units: tuple[str, ...] | None
    cameras: tuple[str, ...]
    identities: dict[str, str]
    instructions: tuple[str, ...]  # the first few that it was trained on
    rate_hz: PositiveFloat
    image_px: int = Field(gt=0, le=4096)
    replan_steps: PositiveInt
    detector: Calibrated
    visual_filter: Literal["encoder", "dinov2", "none"]
    memory: MemoryChoice
    shares_encoder: bool = False
    max_message_bytes: PositiveInt = MAX_MESSAGE_BYTES

    @classmethod
    def of_bundle(cls, bundle: Bundle) -> Self:
        manifest = bundle.manifest
        return cls(
            kemo_protocol=1,
            model=bundle.fingerprint,
            shares_encoder=shares_encoder(bundle),
            instructions=manifest.provenance.get("instructions", [])[:_MAX_INSTRUCTIONS],
            **{name: value for name, value in manifest if name in cls.model_fields},
        )

    @classmethod
    def parse(cls, greeting: Mapping[str, Any]) -> Self | None:
        """None if a stock openpi server sent it."""
        if (protocol := greeting.get("kemo_protocol")) is None:
            return None
        if not isinstance(protocol, int) or protocol != PROTOCOL:
            raise KemoError(
                f"the server speaks protocol {protocol!r:.20}; run one release of kemo_ros on both"
            )
        try:
            return cls.model_validate(dict(greeting))
        except pydantic.ValidationError as error:
            raise KemoError(f"the server's metadata is unusable: {describe(error)}") from error

    @property
    def remembers(self) -> bool:
        return self.memory.name != "none"

    @property
    def instruction(self) -> str:
        """The one that it was trained on, if there is only one."""
        return self.instructions[0] if len(self.instructions) == 1 else ""

    @property
    def detector_sees(self) -> bool:
        by_motion = isinstance(self.detector, AutoSettings) and not self.detector.watch_scene
        return self.visual_filter != "none" and not by_motion and self.memory.method().takes_keyframes

    def detecting_copy(self, bundle: Bundle | None) -> Bundle | None:
        """The copy whose encoder a client's detector needs, if it does: this, or else a shipped one."""
        if bundle and bundle.fingerprint != self.model:
            raise KemoError(f"{bundle.folder} is not the model that the server runs")
        if not (self.detector_sees and self.visual_filter == "encoder"):
            return None
        if not (bundle := bundle or shipped_copy(self.model)):
            raise KemoError("the served model's detector needs its encoder, so name a copy of the model too")
        return bundle

    def detection(self, bundle: Bundle | None, engine: str) -> Detection:
        encoder = None
        if bundle := self.detecting_copy(bundle):
            encoder = load_encoder(bundle, engine)
        elif self.detector_sees:
            encoder = load_dinov2(engine, len(self.cameras))
        return Detection(self.detector, self.rate_hz, self.joints, encoder)
