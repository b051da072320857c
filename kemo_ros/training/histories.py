"""What the robot would have remembered at each frame, from the detector and writer that run live."""

import functools
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kemo_ros.events.detector import Event
from kemo_ros.files import staged
from kemo_ros.memory.method import (
    BANK,
    SEEN,
    TAPE,
    Arrival,
    Demonstration,
    MemoryChoice,
    Method,
    Recall,
    Writer,
)
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache
from kemo_ros.training.processes import is_main, main_first
from kemo_ros.training.samples import Recordings, Span

Keyframes = Sequence[Sequence[Event[int]]]  # per episode
_STEPS = 2**32  # more than any episode has


class _Delivery(NamedTuple):
    known_step: int
    is_event: bool  # a step is observed ahead of the event that it confirms
    step: int
    kind: int | None = None


_History = tuple[_Delivery, ...]


def _demonstrations(samples: Recordings, keyframes: Keyframes) -> Iterator[Demonstration]:
    for span, events in zip(samples.spans, keyframes, strict=True):
        first, last = np.searchsorted(samples.all_frames, [span.rows.start, span.rows.stop])
        yield Demonstration(
            samples.dataset.rate_hz,
            samples.dataset.joint_names,
            samples.joints[span.rows],
            events,
            ~span.dataset.perturbed(span.episode),
            samples.all_frames[first:last] - span.start,
        )


def fitted_memory(choice: MemoryChoice, samples: Recordings, keyframes: Keyframes) -> MemoryChoice:
    """With every setting written down, those that it takes from the demonstrations included."""
    shown = list(_demonstrations(samples, keyframes))
    steps = [it.worked_steps for it in shown]
    method = choice.method().fitted(samples.dataset.joint_names, [it.joints for it in shown], steps)
    return MemoryChoice(name=choice.name, settings=method.labelled(shown).model_dump())


def memory_frames(samples: Recordings, keyframes: Keyframes, method: Method) -> list[int]:
    """The frames that `Histories` will ask of its `tokens`."""
    return sorted(
        {
            span.start + delivery.step
            for span, histories in _histories(samples, keyframes, method)
            for history in histories
            for delivery in history
        }
    )


def _histories(
    samples: Recordings, keyframes: Keyframes, method: Method
) -> Iterator[tuple[Span, list[_History]]]:
    rate_hz = samples.dataset.rate_hz
    longest = max(span.episode.length for span in samples.spans)
    wanted = [_Delivery(step, False, step) for step in range(longest) if method.wants_step(step, rate_hz)]
    for span, shown in zip(samples.spans, _demonstrations(samples, keyframes), strict=True):
        rng = np.random.default_rng(span.start)
        observed = [delivery for delivery in wanted if delivery.step < span.episode.length]
        clean = [Arrival(it.step, it.confirmed_step) for it in shown.events if method.takes_keyframes]
        versions = method.heard(shown, rng) or method.histories(clean, shown.spare, rate_hz, rng)
        yield (
            span,
            [
                tuple(sorted([*observed, *(_Delivery(it[1], True, it[0], *it[2:]) for it in arrivals)]))
                for arrivals in versions
            ],
        )


class Histories:
    """Every state that the memory passed through, and each frame's weight in the loss.

    `tokens` must hold `memory_frames`. The main process writes the states to `folder`, anew.
    """

    def __init__(
        self,
        samples: Recordings,
        keyframes: Keyframes,
        tokens: FrameCache,
        method: Method,
        max_delay_s: float,
        folder: Path,
    ) -> None:
        self._samples, self._tokens, self.method = samples, tokens, method
        rate_hz = samples.dataset.rate_hz
        self._max_delay_steps = round(max_delay_s * rate_hz)
        self._episode_starts = np.array([span.start for span in samples.spans])
        self.empty = method.writer(tokens.__getitem__, tokens.shape[0], tokens.shape[-1]).recall.arrays
        self.weights = np.concatenate(
            [
                method.loss_weights(span.episode.length, [event.step for event in events], rate_hz)
                for span, events in zip(samples.spans, keyframes, strict=True)
            ]
        )
        targets = [method.targets(shown) for shown in _demonstrations(samples, keyframes)]
        self._targets = {name: np.concatenate([part[name] for part in targets]) for name in targets[0]}
        with main_first():
            if is_main():
                shutil.rmtree(folder, ignore_errors=True)
                with staged(folder) as draft:
                    draft.mkdir()
                    self._write(draft, keyframes)
        with np.load(folder / "index.npz") as index:
            self._choices, self._keys = index["choices"], index["keys"]
            self._kept, self._banked = index["kept"], index["banked"]
        self._rows = {
            name: _mapped(folder / name, array[:, 0].shape if name == BANK else array.shape)
            for name, array in self.empty.items()
        }
        self._longest = int(np.diff([*np.unique(self._choices), len(self._keys)]).max()) - 1

    def batch(self, frames: np.ndarray, draw: Draw, groups: np.ndarray | None = None) -> dict[str, Any]:
        """The `memory` at each frame: only keyframes confirmed by then, less some still on their way.

        `keyframes` numbers the frames that it holds, oldest first, and then is -1. Samples with the same
        number in `groups`, which count up from 0, are of one episode and share a tape.
        """
        episodes = self._samples.span_of(frames)
        seen = frames - self._episode_starts[episodes] - draw.integers(self._max_delay_steps + 1)
        histories = self._choices[episodes, draw.integers(self._choices.shape[1])]
        states = np.searchsorted(self._keys, histories * _STEPS + np.maximum(seen, -1), "right") - 1
        kept = self._kept[states]
        if self.method.cumulative:
            memory = self._tapes(histories, states, np.arange(len(frames)) if groups is None else groups)
        else:
            memory = {name: rows[states] for name, rows in self._rows.items() if name != BANK}
        if BANK in self._rows:
            newest = np.maximum((kept >= 0).sum(1, keepdims=True) - 1, 0)
            slots = np.take_along_axis(kept, np.minimum(np.arange(self.empty[BANK].shape[1]), newest), 1)
            memory[BANK] = self._rows[BANK][self._banked[slots]].swapaxes(1, 2)
        memory = self.method.thinned(memory, draw.uniform)
        memory |= {name: rows[frames] for name, rows in self._targets.items()}
        return {"memory": memory, "keyframes": kept, "weights": self.weights[frames]}

    def _tapes(self, histories: np.ndarray, states: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
        """All as long as the longest episode's. A history's number is that of its first, empty state."""
        firsts = histories[np.unique(groups, return_index=True)[1]]
        lasts = np.searchsorted(self._keys, (firsts + 1) * _STEPS - 1) - 1
        places = np.minimum(firsts[:, None] + 1 + np.arange(self._longest), lasts[:, None])
        tapes = {name: rows[places] for name, rows in self._rows.items()}
        return tapes | {TAPE: groups, SEEN: states - histories}

    def _recalls(self, span: Span, history: _History) -> Iterator[tuple[int, Recall]]:
        """Each state, with the step from which it holds."""
        cameras, *_, width = self._tokens.shape
        writer: Writer[int] = self.method.writer(
            lambda frame: self._tokens[frame].astype(np.float32), cameras, width
        )
        yield -1, (recall := writer.recall)
        for known_step, is_event, step, kind in history:
            frame, samples = span.start + step, self._samples
            action = samples.actions[frame - 1] if step and self.method.takes_actions else None
            Keyframe(step, frame, samples.joints[frame], not is_event, action, kind).write_to(writer)
            if writer.recall is not recall:
                yield known_step, (recall := writer.recall)

    def _write(self, folder: Path, keyframes: Keyframes) -> None:
        """The bank's file has a row for each frame, and every other array's a row for each state."""
        choices: list[list[int]] = []
        keys: list[int] = []
        kept: list[np.ndarray] = []
        banked = {-1: 0}  # each frame's row
        with ExitStack() as stack:
            files = {name: stack.enter_context((folder / name).open("wb")) for name in self.empty}

            def store(name: str, array: np.ndarray) -> None:
                files[name].write(array.astype(np.float16).tobytes())

            def replay(span: Span, history: _History) -> int:
                number = len(keys)
                for known_step, recall in self._recalls(span, history):
                    keys.append(number * _STEPS + known_step)
                    kept.append(np.array(recall.keyframe_ids, np.int32) + span.start)
                    for name in recall.arrays.keys() - {BANK}:
                        store(name, recall.arrays[name])
                    for slot, frame in enumerate(kept[-1].tolist() if BANK in files else ()):
                        if frame not in banked:
                            banked[frame] = len(banked)
                            store(BANK, recall.arrays[BANK][:, slot])
                return number

            if BANK in files:
                store(BANK, self.empty[BANK][:, 0])
            for span, histories in _histories(self._samples, keyframes, self.method):
                choices.append(list(map(functools.cache(functools.partial(replay, span)), histories)))
        padded = np.full((len(kept), max(1, *map(len, kept))), -1, np.int32)
        for row, frames in zip(padded, kept, strict=True):
            row[: len(frames)] = frames
        rows = np.zeros(len(self._samples.joints) + 1, np.int32)  # the last is for -1
        rows[list(banked)] = list(banked.values())
        np.savez(folder / "index.npz", choices=choices, keys=keys, kept=padded, banked=rows)


def _mapped(path: Path, row_shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.memmap(path, np.float16, "r")).reshape(-1, *row_shape)
