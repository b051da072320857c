"""Scores both detectors and a blind timer against true events, and checks what should not change them.

    python benchmarks/event_accuracy.py DATA [--tuning]

DATA holds aloha-sim-transfer-cube, droid-franka, cr5-banana and gr1-sim-pick-place. Scores are for the
held-out episodes, or with --tuning for those on which the detector was designed.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from kemo_ros.data.dataset import Dataset
from kemo_ros.evaluation.accuracy import Accuracy, Recording, lasting_changes, match, simulate, timer
from kemo_ros.events.calibration import calibrate
from kemo_ros.events.detector import Event, find_events
from kemo_ros.events.settings import AutoSettings, DetectorSettings
from kemo_ros.images import fit_square
from kemo_ros.labelling.signals import detector_signals
from kemo_ros.robot import Robot
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.dinov2 import load_dinov2
from kemo_ros.sim.render import Poses
from kemo_ros.sim.task import DEMONSTRATION, EVALUATION, VALIDATION, find_task

SIM_EPISODES, SCENES = 50, 40
PAUSE_EVERY_S, PAUSE_S = 5.0, (0.5, 3.0)
PAUSE_DRAWS = 5
SAME_WITHIN_S = 0.25
NOISE_SHARE = 0.003  # deviation, of each joint's range: several counts of a 12-bit encoder
# Window, peak and refractory time in steps at 30 Hz: the paper's four settings.
PUBLISHED = [(30, 20, 8), (40, 20, 8), (30, 20, 60), (10, 60, 8)]

Keyframes = list[list[Event[int]]]


@dataclass(frozen=True)
class Source:
    name: str
    rate_hz: float
    recordings: list[Recording]
    grippers: Sequence[int]  # told to the paper's detector, which needs them; never to ours

    def keyframes(self, settings: AutoSettings | DetectorSettings | None = None) -> Keyframes:
        """By default ours, calibrated on these recordings with every joint unnamed."""
        names = [f"joint_{joint}" for joint in range(self.recordings[0].joints.shape[1])]
        joints = [recording.joints for recording in self.recordings]
        if settings:
            names = ["gripper" if joint in self.grippers else name for joint, name in enumerate(names)]
        else:
            settings = calibrate(joints, [one.commands for one in self.recordings], names, self.rate_hz)
        detection = Detection(settings, self.rate_hz, names, None)
        found = (find_events(detection.detector(lambda _: ()), episode) for episode in joints)
        return [[event for event in events if event.accepted] for events in found]


def commanded(
    joints: np.ndarray, commands: np.ndarray, closed: np.ndarray, rate_hz: float, releases: bool
) -> Recording:
    """True events are where a column of `closed` changes for 0.2 s or more."""
    changes = (
        (frame, column[frame])
        for column in closed.T
        for frame in lasting_changes(column, round(0.2 * rate_hz))
    )
    return Recording(
        joints, commands, np.array(sorted(frame for frame, grasp in changes if grasp or releases), int)
    )


def sources(data: Path, tuning: bool) -> Iterator[Source]:
    def part(recordings: list[Recording], tuned_on: int) -> list[Recording]:
        return recordings[:tuned_on] if tuning else recordings[tuned_on:]

    task, stream = find_task("cover-blocks")(Robot.load()), VALIDATION if tuning else EVALUATION
    yield Source(
        "Cover Blocks",
        30,
        [simulate(task, seed, stream, seed % 2 == 0) for seed in range(SIM_EPISODES)],
        (6, 13),
    )

    table = pa.ipc.open_stream(
        next(data.glob("aloha-sim-transfer-cube/joints-50-episodes/*.arrow"))
    ).read_all()
    states, actions = (
        np.reshape(table[key].to_pylist(), (50, -1, 14)) for key in ("observation.state", "action")
    )
    aloha = [
        commanded(q, u, u[:, [6, 13]] < 0.5, 50, releases=False) for q, u in zip(states, actions, strict=True)
    ]
    yield Source("ALOHA", 50, part(aloha, 25), (6, 13))

    droid = []
    for path in sorted(data.glob("droid-franka/annotation/*/*.json")):
        row = json.loads(path.read_bytes())
        q, u = (
            np.c_[row[f"{key}.joint_position"], row[f"{key}.gripper_position"]]
            for key in ("observation.state", "action")
        )
        droid.append(commanded(q, u, u[:, [7]] > 0.5, 15, releases=True))
    yield Source("DROID", 15, part(droid, 7), (7,))

    for name, folder, grippers, column in (
        ("CR5", "cr5-banana", [6], 6),
        ("GR-1", "gr1-sim-pick-place", [*range(7, 13), *range(29, 35)], 30),
    ):
        dataset = Dataset(data / folder)
        pairs = [
            (detector_signals(dataset, episode), dataset.actions(episode)) for episode in dataset.episodes
        ]
        recordings = [commanded(q, u, u[:, [column]] > 0.5, dataset.rate_hz, releases=True) for q, u in pairs]
        yield Source(name, dataset.rate_hz, part(recordings, 3), grippers)


def paused_frames(
    frames: int, rate_hz: float, lengths_s: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """Pauses fall anywhere, even in the middle of a grasp."""
    pauses = rng.random(frames) < 1 / (PAUSE_EVERY_S * rate_hz)
    return np.repeat(
        np.arange(frames), 1 + pauses * np.round(rng.uniform(*lengths_s, frames) * rate_hz).astype(int)
    )


def print_accuracy(source: Source, label: str) -> None:
    def score(keyframes: Keyframes) -> Accuracy:
        return Accuracy.of(source.recordings, keyframes, source.rate_hz)

    ours = source.keyframes()
    papers = [
        score(source.keyframes(DetectorSettings(window_s=w / 30, peak_s=p / 30, refractory_s=r / 30)))
        for w, p, r in PUBLISHED
    ]
    blind = [timer(len(one.joints), len(found)) for one, found in zip(source.recordings, ours, strict=True)]
    rows = {"auto": score(ours), "paper": max(papers, key=lambda one: one.recall), "timer": score(blind)}
    for name, row in rows.items():
        print_row(source.name, label, name, row)


def print_row(source: str, label: str, detector: str, row: Accuracy) -> None:
    print(
        f"{source:13}{label:8}{detector:6}{row.events:5} events  recall {row.recall:6.1%}  "
        f"{row.keyframes_per_event:.2f} keyframes each  "
        f"wait {row.median_wait_s:.2f} s  lag {row.median_lag_s:+.2f} s"
    )


def print_invariance(source: Source, rng: np.random.Generator) -> None:
    """The share of keyframes, before and after together, that have a partner on the other side."""
    spans = np.ptp(np.concatenate([one.joints for one in source.recordings]), axis=0)
    gains = rng.choice([-1, 1], len(spans)) * 180 / np.pi
    offsets = rng.uniform(-100, 100, len(spans))
    to_percent = 200 / np.where(spans > 0, spans, 1)

    def pause(frames: int) -> np.ndarray:
        return paused_frames(frames, source.rate_hz, (10, 10), rng)

    def halve(frames: int) -> np.ndarray:
        return np.arange(0, frames, 2)

    def noisy(one: Recording) -> Recording:
        return replace(one, joints=one.joints + rng.normal(0, NOISE_SHARE, one.joints.shape) * spans)

    def in_units(gain: np.ndarray) -> Callable[[Recording], Recording]:
        return lambda one: Recording(one.joints * gain + offsets, one.commands * gain + offsets, one.truth)

    changes: dict[str, tuple[Callable[[int], np.ndarray], float, Callable[[Recording], Recording]]] = {
        "10 s pauses": (pause, 1, replace),
        "degrees": (np.arange, 1, in_units(gains)),
        "normalised": (np.arange, 1, in_units(to_percent)),
        "half rate": (halve, 0.5, replace),
        "noise": (np.arange, 1, noisy),
        "all": (lambda frames: pause(frames)[::2], 0.5, lambda one: in_units(gains)(noisy(one))),
    }
    before, cells = [[event.step for event in found] for found in source.keyframes()], []
    for name, (choose, rate_share, alter) in changes.items():
        frames = [choose(len(one.joints)) for one in source.recordings]
        altered = [alter(one.select(chosen)) for one, chosen in zip(source.recordings, frames, strict=True)]
        found = replace(source, rate_hz=source.rate_hz * rate_share, recordings=altered).keyframes()
        after = [
            [chosen[event.step] for event in events] for chosen, events in zip(frames, found, strict=True)
        ]
        pairs = sum(
            len(match(*both, SAME_WITHIN_S * source.rate_hz)) for both in zip(before, after, strict=True)
        )
        cells.append(f"{name} {2 * pairs / sum(map(len, before + after)):.1%}")
    print(f"{source.name:13}same after: {', '.join(cells)}\n")


def print_scene_changes(tuning: bool, rng: np.random.Generator) -> None:
    """Unseen hands slide one prop by 6 cm while the arms rest, under sensor noise and flickering exposure."""
    task, stream = find_task("cover-blocks")(Robot.load()), VALIDATION if tuning else EVALUATION
    world, encoder, demonstration = task.world, load_dinov2(), simulate(task, 0, DEMONSTRATION, False)
    names = world.robot.joint_names
    settings = calibrate([demonstration.joints], [demonstration.commands], names, 30)

    def look(poses: Poses) -> list[np.ndarray]:
        images = (
            image * rng.normal(1, 0.03) + rng.normal(0, 4, image.shape) for image in world.render(poses)
        )
        return [fit_square(image.clip(0, 255).astype(np.uint8), encoder.image_px) for image in images]

    recordings, found = [], []
    for seed in range(SCENES):
        task.reset(seed, stream)
        prop = rng.choice([f"{kind}{lane}" for kind in ("block", "cover") for lane in range(3)])
        end, angle, start_m = rng.integers(45, 150), rng.uniform(0, 2 * np.pi), world.position_m(prop)
        detector, events = Detection(settings, 30, names, encoder).detector(look), []
        for frame in range(180):
            slid_m = np.interp(frame, [end - 12, end], [0, 0.06])
            world.place(prop, start_m + slid_m * np.array([np.cos(angle), np.sin(angle), 0]))
            world.refresh()
            events.append(detector.push(world.joints, world.poses()))
        found.append([event for event in events if event and event.accepted])
        recordings.append(replace(demonstration, truth=np.array([end])))
    print_row("Moved props", "at rest", "auto", Accuracy.of(recordings, found, 30))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true")
    args = parser.parse_args()
    for source in sources(args.data, args.tuning):
        rng = np.random.default_rng(0)
        paused = [
            one.select(paused_frames(len(one.joints), source.rate_hz, PAUSE_S, rng))
            for one in source.recordings * PAUSE_DRAWS
        ]
        print_accuracy(replace(source, recordings=paused), "pauses")
        print_accuracy(source, "as is")
        print_invariance(source, rng)
    print_scene_changes(args.tuning, np.random.default_rng(0))


if __name__ == "__main__":
    main()
