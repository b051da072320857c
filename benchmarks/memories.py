"""What each memory adds to a plan, what writing it costs, and its size. The method is in docs/results.md."""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np

from kemo_ros.images import fit_square
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.keyframes import Keyframe, KeyframeFinder, heard
from kemo_ros.runtime.policy import Observation, load_policy
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import VALIDATION, shared_task


class Follower:
    """Remembers and plans along someone else's episode."""

    def __init__(self, folder: Path) -> None:
        self._policy = policy = load_policy(Bundle.load(folder), "onnxruntime-cpu")
        manifest, method = policy.manifest, policy.manifest.memory.method()
        detection = Detection(manifest.detector, manifest.rate_hz, manifest.joints, policy.encoder)
        self._finder, self._writer = KeyframeFinder(detection, method, np.asarray), policy.writer(np.asarray)
        self._listener, self._rng = method.listener(manifest.rate_hz), np.random.default_rng(0)
        self._plans_s, self._writing_s = [], 0.0

    def step(self, joints: np.ndarray, frames: list[np.ndarray], instruction: str) -> None:
        images = [fit_square(frame, self._policy.manifest.image_px) for frame in frames]
        seen = Observation(joints, images, instruction)
        step, keyframes = self._finder.steps, self._finder.push(seen.joints, seen.images)[1]
        if step % self._policy.manifest.replan_steps == 0:
            start_s = time.perf_counter()
            plan = self._policy.plan(seen, self._writer.recall, self._rng)
            self._plans_s.append(time.perf_counter() - start_s)
            keyframes += heard(self._listener, Keyframe(step, seen.images, seen.joints), plan.events)
        for keyframe in keyframes:
            start_s = time.perf_counter()
            keyframe.write_to(self._writer)
            self._writing_s += time.perf_counter() - start_s

    def figures(self) -> dict[str, float]:
        duration_s = self._finder.steps / self._policy.manifest.rate_hz
        return {
            "plan_ms": round(1000 * statistics.median(self._plans_s), 2),
            "writing_ms_per_s": round(1000 * self._writing_s / duration_s, 1),
            "size_kb": round(sum(array.nbytes for array in self._writer.recall.arrays.values()) / 1000, 1),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="compact bundles for the simulated tasks")
    args = parser.parse_args()
    task, followers = shared_task("drawer-items"), {folder.name: Follower(folder) for folder in args.models}
    for step in play_expert(task, 0, VALIDATION, shoves=False):
        frames = task.world.render(task.world.poses())
        for follower in followers.values():  # in turn, so that all meet the same load
            follower.step(step.joints, frames, task.instruction)
    print(json.dumps({name: follower.figures() for name, follower in followers.items()}))


if __name__ == "__main__":
    main()
