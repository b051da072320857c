"""The expert's demonstrations without videos: its runs are cached, and a frame is drawn when it is needed."""

import inspect
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from kemo_ros.data.dataset import Dataset, Episode
from kemo_ros.data.layout import IMAGE_PREFIX
from kemo_ros.data.schema import Schema
from kemo_ros.files import digest, make_folder, staged
from kemo_ros.parallel import run_all
from kemo_ros.robot import Robot
from kemo_ros.sim import demos
from kemo_ros.sim.task import find_task, select_tasks, shared_task
from kemo_ros.sim.world import JOINT_NAMES
from kemo_ros.training.processes import is_main, main_first

# The columns of a task's table, which has a row for each step.
_SEED, _PERTURBED = 0, 1
_JOINTS = slice(2, 2 + len(JOINT_NAMES))
_ACTION = slice(_JOINTS.stop, _JOINTS.stop + len(JOINT_NAMES))
_STATE = slice(_ACTION.stop, None)


class SimulatedDataset(Dataset):
    """The episodes that `kemo demos` would record. Simulator state serves only to draw their images."""

    def __init__(self, task_names: Sequence[str], episodes: int, cache: Path) -> None:
        schema = Schema.of(Robot.load())
        self.root, self.rate_hz, self.robot_type = cache, float(schema.rate_hz), schema.robot_type
        self.joint_names = self.action_names = schema.joint_names
        self.joint_units, self.identities = schema.joint_units, dict(schema.identities)
        self.cameras = {name: IMAGE_PREFIX + name for name in schema.cameras}
        paths = {
            name: cache / f"demos-{name}-{_sources_digest(name, episodes)}.npy"
            for name in select_tasks(task_names)
        }
        with main_first():
            if is_main():
                make_folder(cache)
                _play_missing(paths, episodes)
        self.episodes, self._runs = [], list[tuple[str, np.ndarray]]()
        for name, path in paths.items():
            table = np.asarray(np.load(path, mmap_mode="r"))
            for rows in np.split(table, np.searchsorted(table[:, _SEED], range(1, episodes))):
                self.episodes.append(
                    Episode(len(self._runs), len(rows), find_task(name).instruction, path, {})
                )
                self._runs.append((name, rows))

    def joints(self, episode: Episode) -> np.ndarray:
        return self._runs[episode.index][1][:, _JOINTS].astype(np.float64)

    def actions(self, episode: Episode) -> np.ndarray:
        return self._runs[episode.index][1][:, _ACTION].astype(np.float64)

    def perturbed(self, episode: Episode) -> np.ndarray:
        return self._runs[episode.index][1][:, _PERTURBED] > 0

    def painter(self, episode: Episode) -> Callable[[int], list[np.ndarray]]:
        name, rows = self._runs[episode.index]
        world = shared_task(name).world
        data = world.scratch_data()

        def paint(index: int) -> list[np.ndarray]:
            images = world.render(world.restore(rows[index, _STATE], data))
            return [images[world.robot.camera_names.index(camera)] for camera in self.cameras]

        return paint


def _sources_digest(task_name: str, episodes: int) -> str:
    """Of all that the runs depend on, so that an edited task is played again."""
    sources = [*sorted(Path(demos.__file__).parent.glob("*.py")), Path(inspect.getfile(find_task(task_name)))]
    return digest(episodes, Robot.load(), [path.read_text() for path in sources])


def _play_missing(paths: dict[str, Path], episodes: int) -> None:
    missing = [name for name, path in paths.items() if not path.exists()]
    tables = run_all(_play, [(name, seed) for name in missing for seed in range(episodes)], "demonstrations")
    for name in missing:
        with staged(paths[name]) as draft, draft.open("wb") as file:
            np.save(file, np.concatenate(list(islice(tables, episodes))))


def _play(job: tuple[str, int]) -> np.ndarray:
    task, seed = shared_task(job[0]), job[1]
    played = demos.demonstration(task, seed, lambda: task.world.state)
    rows = [
        np.concatenate([[seed, step.perturbed], step.joints, step.action, state]) for step, state in played
    ]
    return np.array(rows, np.float32)
