"""UniMem's settings, its prompt, and the labels that it trains on."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from kemo_ros.errors import KemoError, unknown
from kemo_ros.events.detector import Frame
from kemo_ros.memory.method import Arrays, Demonstration, Heard, Listener, Method, Writer
from kemo_ros.memory.unimem.labels import signature
from kemo_ros.memory.unimem.listener import Threshold
from kemo_ros.memory.unimem.writer import Chronicle

_VERSIONS = 4  # of each episode, with other frames of its windows as the keyframes


class UniMem(Method):
    takes_keyframes: ClassVar[bool] = False

    keyframes: int = Field(default=3, ge=0, le=32)  # T - 1; with 0, it has text only
    history: int = Field(default=16, ge=0, le=64)  # phrases; with 0, it has keyframes only
    # By signature. Training adds those that are missing. Equal phrases are one event, and "" is none.
    phrases: dict[str, str] = Field(default_factory=dict)
    before_s: NonNegativeFloat = 0.25  # an event's window
    after_s: PositiveFloat = 0.5
    threshold: float = Field(default=0.8, gt=0, lt=1)
    event_weight: NonNegativeFloat = 0.1
    null_weight: PositiveFloat = 0.02
    text_dropout: float = Field(default=0.0, ge=0, le=1)
    keyframe_dropout: float = Field(default=0.0, ge=0, le=1)
    temporal_every: PositiveInt = 4  # layers of a vision transformer
    grid: PositiveInt = Field(default=2, le=64)  # tokens across; a vision transformer's patches, if any
    keyframe_weight: PositiveFloat = 3.0
    keyframe_reach_s: NonNegativeFloat = 0.5

    @model_validator(mode="after")
    def _check_remembers(self) -> Self:
        if not (self.keyframes or self.history):
            raise ValueError("with neither keyframes nor history, it would remember nothing")
        return self

    def writer(self, encode: Callable[[Frame], np.ndarray], cameras: int, width: int) -> Writer[Frame]:
        return Chronicle(encode, self.keyframes, self.history, self.grid, cameras, width)

    def listener(self, rate_hz: float) -> Listener:
        return Threshold(self.threshold, round((self.before_s + self.after_s) * rate_hz))

    def kinds(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.phrases.values()) - {""}))

    def recited(self, arrays: Arrays) -> tuple[str, ...]:
        kinds = self.kinds()
        return tuple(kinds[int(entry) - 1] for entry in arrays.get("history", ()) if entry)

    def prompt(self, instruction: str, arrays: Arrays) -> str:
        return f"{instruction.strip()}, History: {', '.join(self.recited(arrays)) or 'none'}"

    def takes_tower(self) -> bool:
        return self.keyframes > 0

    def in_tower(self, side: int) -> Self:
        return self.model_copy(update={"grid": side})

    def labelled(self, demonstrations: Sequence[Demonstration]) -> Self:
        found = sorted({name for shown in demonstrations for name, _ in self._windows(shown)})
        for name in self.phrases.keys() - set(found):
            raise KemoError(f"memory.settings.phrases: {unknown('event', name, found)}")
        phrases = {name: self.phrases.get(name, name.replace("_", " ")).strip() for name in found}
        return self.model_copy(update={"phrases": phrases})

    def heard(self, demonstration: Demonstration, rng: np.random.Generator) -> list[Sequence[Heard]]:
        """A phrase and its frame are known only after their window, or they would give its label away."""
        versions: list[list[Heard]] = [[] for _ in range(_VERSIONS)]
        labels, spare = list(self._labels(demonstration)), demonstration.spare
        for version in versions:
            for kind, window in labels:
                last = version[-1] if version else Heard(-1, 0, -1)
                first = max(window.start, last.step + 1)
                if kind != last.kind and first < window.stop:
                    inside = spare[(first <= spare) & (spare < window.stop)]
                    version.append(
                        Heard(int(rng.choice(inside)) if len(inside) else first, window.stop, kind)
                    )
        return list(versions)

    def targets(self, demonstration: Demonstration) -> dict[str, np.ndarray]:
        labels = np.full(len(demonstration.joints), len(self.kinds()))
        for kind, window in self._labels(demonstration):
            labels[window] = kind
        return {"label": labels}

    def thinned(self, batch: Arrays, uniform: Callable[[], np.ndarray]) -> dict[str, np.ndarray]:
        chances = {"history": self.text_dropout, "mask": self.keyframe_dropout}
        return {
            name: rows * (uniform() >= chances[name])[:, None] if name in chances else rows
            for name, rows in batch.items()
        }

    def _windows(self, shown: Demonstration) -> Iterator[tuple[str, slice]]:
        """Not of events that happened while the policy would not have been running."""
        before, after = (round(reach_s * shown.rate_hz) for reach_s in (self.before_s, self.after_s))
        for event in shown.events:
            window = slice(max(event.step - before, 0), min(event.step + after + 1, len(shown.joints)))
            if shown.imitated[window].any():
                yield signature(event, shown), window

    def _labels(self, shown: Demonstration) -> Iterator[tuple[int, slice]]:
        kinds = self.kinds()
        return (
            (kinds.index(self.phrases[name]), it) for name, it in self._windows(shown) if self.phrases[name]
        )


METHOD = UniMem
