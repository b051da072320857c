"""Runs a detector over recorded episodes, exactly as it would run live."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.frames import Frames
from kemo_ros.events.detector import Event, find_events
from kemo_ros.labelling.signals import detector_signals
from kemo_ros.parallel import in_order, usable_cores
from kemo_ros.runtime.detection import Detection


@dataclass(frozen=True)
class EpisodeLabels:
    episode: Episode
    events: list[Event[int]]  # every candidate

    @property
    def keyframes(self) -> list[Event[int]]:
        return [event for event in self.events if event.accepted]

    def corrected(self, steps: Sequence[int]) -> "EpisodeLabels":
        """With exactly `steps` as the keyframes."""
        kept = {event.step: event for event in self.keyframes if event.step in steps}
        events = [
            replace(event, accepted=False, reason="removed in the labels file") if event.accepted else event
            for event in self.events
            if event is not kept.get(event.step)
        ]
        confirmed = 0
        for step in sorted(steps):
            event = kept.get(step) or Event(
                step, step, math.nan, math.nan, True, "added in the labels file", step
            )
            confirmed = max(confirmed, event.confirmed_step)  # the bank only ever grows at its end
            events.append(replace(event, confirmed_step=confirmed))
        return EpisodeLabels(self.episode, sorted(events, key=lambda event: event.confirmed_step))


def label_episode(
    dataset: Dataset, episode: Episode, detection: Detection, correction: Sequence[int] | None = None
) -> EpisodeLabels:
    with ExitStack() as stack:
        opened: list[Frames] = []  # only once a picture is needed

        def look(index: int) -> np.ndarray:
            assert detection.encoder
            if not opened:
                opened.append(stack.enter_context(Frames(dataset, episode)))
            return opened[0].fitted(index, detection.encoder.image_px)

        events = find_events(detection.detector(look), detector_signals(dataset, episode))
    labels = EpisodeLabels(episode, events)
    return labels if correction is None else labels.corrected(correction)


def label_episodes(
    dataset: Dataset,
    episodes: Sequence[Episode],
    detection: Detection,
    corrections: Mapping[int, Sequence[int]],
) -> Iterator[EpisodeLabels]:
    """In order, with progress. `corrections` gives the keyframes of some episodes, by index."""

    def label(episode: Episode) -> EpisodeLabels:
        return label_episode(dataset, episode, detection, corrections.get(episode.index))

    # Decoding and encoding release the interpreter's lock; on joints alone, threads would only fight for it.
    results = (
        in_order(ThreadPoolExecutor(usable_cores()), label, episodes, len(episodes))
        if detection.encoder
        else (label(episode) for episode in episodes)
    )
    with closing(results):
        yield from tqdm(results, "keyframes", len(episodes), leave=False, disable=None)
