"""Images of a task's scenes, with the simulator's answers to what they show, for pretraining an encoder."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kemo_ros.images import fit_square
from kemo_ros.parallel import run_all
from kemo_ros.robot import Robot
from kemo_ros.sim.arm import SIDES
from kemo_ros.sim.disturbance import training_disturbance
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import PRETRAINING, find_task, shared_task

SCALE_M = 0.03  # one unit of a position
_JITTER_M = 0.015
_WRIST_RANGE_M = 0.08  # offsets saturate beyond this, to spend precision near the fingers
_EVERY_STEPS = 3
_IDLE_WRIST_SHARE = 0.15  # the arm that waits at home shows much the same every time
_LOOK_EVERY_PX = 3
_MIN_LOOKS = 2  # a body that shows at fewer of those pixels counts as hidden


@dataclass(frozen=True)
class View:
    """One moment. Whatever a camera cannot see is NaN, or for a fact, false."""

    images: np.ndarray  # (2, px, px, 3): the overhead camera, then one wrist's
    places: np.ndarray  # (props, 3), from where each prop usually is, to the overhead camera
    facts: np.ndarray  # (2, facts)
    work: np.ndarray  # (2, 3): from that tool to the nearest grip, and to the nearest destination
    kinds: np.ndarray  # (kinds, 3): to the nearest prop of each kind


@dataclass(frozen=True)
class _Run:
    states: np.ndarray  # (moments, values)
    grips_m: dict[str, tuple[float, float, float]]
    destinations: set[str]


class Survey:
    """Moments from expert runs, with the props nudged anew each time one is drawn."""

    def __init__(self, task_name: str, runs: Sequence[_Run], image_px: int) -> None:
        self._image_px, self._states = image_px, np.concatenate([run.states for run in runs])
        task = find_task(task_name)(Robot.load())
        self._world, model = task.world, task.world.model

        def bodies(names: Sequence[str]) -> np.ndarray:
            return np.array([model.body(name).id for name in names], int)

        self._kinds = [bodies(kind) for kind in task.prop_kinds]
        self._props = np.concatenate(self._kinds)
        grips_m = {prop: offset_m for run in runs for prop, offset_m in run.grips_m.items()}
        self._gripped, self._grips_m = bodies(list(grips_m)), np.array(list(grips_m.values()))
        self._destinations = bodies(sorted(set().union(*(run.destinations for run in runs))))
        self._fact_props = bodies([prop for prop, _ in task.facts])
        self._fact_places = bodies([place.body for _, place in task.facts])
        self._fact_within_m = np.array([place.within_m for _, place in task.facts])
        self._fixed = bodies(["world", *(f"{side}_base" for side in SIDES)])
        self._usual_m = np.zeros((len(self._props), 3))
        some = self._states[np.linspace(0, len(self._states) - 1, 200).astype(int)]
        self._usual_m[:, :2] = np.mean([self._pose(state)[self._props, :2] for state in some], axis=0)

    def draw(self, rng: np.random.Generator) -> View:
        world, model = self._world, self._world.model
        bodies_m = self._pose(self._states[rng.integers(len(self._states))])
        apart_m = np.hypot(*(bodies_m[self._fact_props] - bodies_m[self._fact_places])[:, :2].T)
        nudges_m = rng.uniform(-_JITTER_M, _JITTER_M, bodies_m.shape) * (1, 1, 0) * rng.random()
        nudges_m[self._fixed] = 0.0
        nudges_m = nudges_m[model.body_rootid]
        bodies_m, poses = bodies_m + nudges_m, world.poses()
        poses = dataclasses.replace(poses, geom_xpos=poses.geom_xpos + nudges_m[model.geom_bodyid])
        away_rad = np.abs(world.joints - world.robot.home).reshape(len(SIDES), -1).max(1)
        arm = int(away_rad.argmin() if rng.random() < _IDLE_WRIST_SHARE else away_rad.argmax())
        frames = [
            world.renderer.render_with_bodies(poses, camera.name, camera.width_px, camera.height_px)
            for camera in (world.robot.cameras[0], world.robot.cameras[1 + arm])
        ]
        looks = [frame[::_LOOK_EVERY_PX, ::_LOOK_EVERY_PX, 3].ravel() for frame in frames]
        seen = np.array([np.bincount(shown, minlength=model.nbody) >= _MIN_LOOKS for shown in looks])
        seen_m = np.where(seen[:, :, None], bodies_m, np.nan)
        offsets_m = seen_m[1] - world.tool_m(arm)
        work = [_nearest(offsets_m[self._gripped] + self._grips_m), _nearest(offsets_m[self._destinations])]
        kinds = [_nearest(offsets_m[kind]) for kind in self._kinds]
        return View(
            np.array([fit_square(frame, self._image_px) for frame in frames])[..., :3],
            (seen_m[0, self._props] - self._usual_m) / SCALE_M,
            seen[:, self._fact_props] & (apart_m < self._fact_within_m),
            *(
                np.tanh(np.array(near_m) / _WRIST_RANGE_M) * _WRIST_RANGE_M / SCALE_M
                for near_m in (work, kinds)
            ),
        )

    def _pose(self, state: np.ndarray) -> np.ndarray:
        """Restore a moment, and return every body's position."""
        self._world.restore(state, self._world.data)
        return np.array(self._world.data.xpos)


def survey(task_names: Sequence[str], seeds: range, image_px: int) -> list[Survey]:
    runs = list(run_all(_play, [(name, seed) for seed in seeds for name in task_names], "scenes"))
    return [Survey(name, runs[index :: len(task_names)], image_px) for index, name in enumerate(task_names)]


def _play(job: tuple[str, int]) -> _Run:
    task, seed = shared_task(job[0]), job[1]
    disturbance = training_disturbance(PRETRAINING, seed)
    states = [
        task.world.state
        for step, _ in enumerate(play_expert(task, seed, PRETRAINING, True, disturbance))
        if step % _EVERY_STEPS == 0
    ]
    destinations = {place.body for place in (*task.choices, *(move.onto for move in task.moves))}
    return _Run(
        np.array(states, np.float32), {move.prop: move.grip.offset_m for move in task.moves}, destinations
    )


def _nearest(offsets_m: np.ndarray) -> np.ndarray:
    """Across the table. It is NaN only if all are."""
    return offsets_m[np.fmin(np.hypot(offsets_m[:, 0], offsets_m[:, 1]), np.inf).argmin()]
