"""Names everything that is wrong with a LeRobot dataset."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from kemo_ros.conversion import motion
from kemo_ros.conversion.alignment import Videos, stray_s
from kemo_ros.conversion.problems import Problem, Report, noting
from kemo_ros.conversion.source import TASK
from kemo_ros.conversion.tables import episode_rows, is_vector, not_finite, vectors
from kemo_ros.data.dataset import Dataset, Episode, NotADatasetError, is_depth
from kemo_ros.data.frames import TableImages
from kemo_ros.data.hub import locate
from kemo_ros.data.layout import ACTION, CAPTURE_TIME, INFO, STATE, STATS
from kemo_ros.data.parsing import reading
from kemo_ros.data.timing import summarise
from kemo_ros.data.video import VideoReader
from kemo_ros.errors import FileError
from kemo_ros.parallel import run_all

_SCALAR = {"shape": [1]}
_PARALLEL_FRAMES = 2000  # fewer decode in less time than workers take to start


def check(root: Path) -> Report:
    root, faults = locate(root), list[tuple[int | None, FileError]]()
    try:
        dataset = Dataset(root, faults)
    except NotADatasetError:
        raise
    except FileError as error:
        return Report(0, 0, [Problem(index, "metadata", str(it)) for index, it in [*faults, (None, error)]])
    checker = _Checker(dataset)
    problems = [Problem(index, "metadata", str(error)) for index, error in faults] + checker.run()
    problems = sorted(dict.fromkeys(problems), key=lambda it: -1 if it.episode is None else it.episode)
    return Report(len(dataset.episodes), sum(episode.length for episode in dataset.episodes), problems)


class _Checker:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._features, self._videos = dataset, dataset.info["features"], Videos(dataset)
        self._problems: list[Problem] = []
        self._tasks: dict[int, str] | None = None
        self._travel: dict[str, dict[int, np.ndarray]] = {STATE: {}, ACTION: {}}

    def run(self) -> list[Problem]:
        dataset, problems, clips = self._dataset, self._problems, []
        with noting(problems, None, "metadata"):
            self._tasks = dataset.tasks
        with noting(problems, None, "metadata"), reading(dataset.root / INFO):
            problems += (Problem(None, "metadata", text) for text in self._summary_faults())
        for episode in dataset.episodes:
            with noting(problems, episode.index, "table"), reading(episode.table):
                self._check_table(episode, episode_rows(episode))
            for key in self._videos.keys:
                with noting(problems, episode.index, "video"), reading(dataset.root / INFO):
                    problems += (
                        Problem(episode.index, "video", it) for it in self._video_faults(episode, key)
                    )
                    clips.append((episode, key))
        for key, names in ((STATE, dataset.joint_names), (ACTION, dataset.action_names)):
            problems += motion.travel_problems(key, names, self._travel[key])
        workers = None if sum(episode.length for episode, _ in clips) > _PARALLEL_FRAMES else 1
        for found in run_all(_decode, clips, "decoding", workers):
            problems += found
        return problems

    def _summary_faults(self) -> Iterator[str]:
        dataset, info = self._dataset, self._dataset.info
        for key in self._videos.never_filmed:
            yield f"{INFO} declares the camera '{key}', but all its video files are missing"
        counts = {"total_frames": sum(it.length for it in dataset.episodes)}
        if len(dataset.episodes) > info.get("total_episodes", 0):  # the reader reports the reverse
            counts["total_episodes"] = len(dataset.episodes)
        if self._tasks is not None:
            counts["total_tasks"] = len(self._tasks)
        if "total_videos" in info:
            counts["total_videos"] = len(dataset.episodes) * len(self._videos.keys)
        for name, count in counts.items():
            if info.get(name) != count:
                yield f"{INFO} gives {name} as {info.get(name)}, but there are {count}"
        if dataset.episodes[-1].index != len(dataset.episodes) - 1:
            yield f"episode numbers have gaps: {len(dataset.episodes)} run up to {dataset.episodes[-1].index}"
        if ACTION not in self._features:
            yield f"there is no '{ACTION}' column, so there is nothing to imitate"
        stats = "meta/episodes_stats.jsonl" if info["codebase_version"] == "v2.1" else STATS
        if not (dataset.root / stats).is_file():
            yield f"{stats} is missing"
        listed = {episode.table for episode in dataset.episodes}
        for path in sorted(set(dataset.root.glob("data/*/*.parquet")) - listed):
            yield f"{path.relative_to(dataset.root)} belongs to no listed episode"

    def _check_table(self, episode: Episode, table: pa.Table) -> None:
        index, problems, columns = episode.index, self._problems, {}
        standard = dict.fromkeys(("timestamp", "frame_index", "index", TASK), _SCALAR | {"dtype": "float32"})
        for key, feature in (standard | self._features).items():
            with noting(problems, index, "table"):
                if feature["dtype"] != "video" and key not in table.column_names:
                    shared = key not in self._features  # then no episode has it
                    problems.append(
                        Problem(None if shared else index, "table", f"there is no '{key}' column")
                    )
                elif feature["dtype"] == "image":
                    images = TableImages(table[key].combine_chunks(), episode.table, key)
                    for frame in range(episode.length):
                        images.read(frame)
                elif is_vector(feature):
                    values = vectors(episode, table, key, feature)
                    if fault := not_finite(values, key, feature):
                        problems.append(Problem(index, "non-finite", fault))
                    else:
                        columns[key] = values
        for key in sorted(set(table.column_names) - self._features.keys()):
            problems.append(Problem(None, "metadata", f"{INFO} does not declare the column '{key}'"))
        for key in self._travel.keys() & columns.keys():
            self._travel[key][index] = np.ptp(columns[key].astype(float), axis=0)
        if {STATE, ACTION} <= columns.keys() and self._dataset.joint_names == self._dataset.action_names:
            problems += motion.stalls(index, columns[STATE], columns[ACTION], self._dataset.rate_hz)
        problems += self._time_problems(index, columns)
        problems += (Problem(index, "metadata", text) for text in self._numbering_faults(episode, columns))

    def _time_problems(self, episode: int, columns: dict[str, np.ndarray]) -> Iterator[Problem]:
        rate_hz, dropped = self._dataset.rate_hz, 0
        if "timestamp" in columns and (worst_s := stray_s(times_s := columns["timestamp"][:, 0], rate_hz)):
            steps_s = np.diff(times_s.astype(float))
            text = f"timestamps start at {times_s[0]:.3g} s and stray up to {worst_s:.3g} s from index / fps"
            if len(steps_s):
                text += f", in steps of {steps_s.min():.3g} to {steps_s.max():.3g} s"
            yield Problem(episode, "timestamps", text)
            # A late stamp that the next one makes up for is jitter.
            late = steps_s * rate_hz - 1
            dropped = min(int(np.round(late).clip(0).sum()), round(late.sum()))
        if (stamps_ns := columns.get(CAPTURE_TIME)) is not None:
            cameras = [str(camera) for camera in range(stamps_ns.shape[1] - 1)]
            dropped = summarise(episode, stamps_ns, cameras, rate_hz).dropped_frames
        if dropped > 0:
            yield Problem(episode, "dropped-frames", f"dropped frames: {dropped}")

    def _numbering_faults(self, episode: Episode, columns: dict[str, np.ndarray]) -> Iterator[str]:
        frames, entry = np.arange(episode.length), self._dataset.entries[episode.index]
        if "frame_index" in columns and np.any(columns["frame_index"][:, 0] != frames):
            yield f"'frame_index' does not count from 0 to {episode.length - 1}"
        if "index" in columns and "dataset_from_index" in entry:
            first, end = entry["dataset_from_index"], entry["dataset_to_index"]
            if end - first != episode.length or np.any(columns["index"][:, 0] != first + frames):
                yield f"it is listed at rows {first} to {end}, which its 'index' column does not hold"
        if not episode.instruction.strip():
            yield "the task text is empty"
        if TASK in columns and self._tasks is not None:
            used = np.unique(columns[TASK]).tolist()
            if strange := [task for task in used if task not in self._tasks]:
                yield f"'{TASK}' is {strange[0]}, which the list of tasks lacks"
            elif episode.instruction not in (texts := [self._tasks[task] for task in used]):
                yield f"it is listed with the task {episode.instruction!r}, but its rows have {texts[0]!r}"

    def _video_faults(self, episode: Episode, key: str) -> Iterator[str]:
        index, feature = self._videos.index(episode, key), self._features[key]
        (width_px, height_px), shape = index.size_px, list(feature["shape"])
        if [height_px, width_px] not in (shape[:2], shape[1:]) and not is_depth(feature):
            yield f"'{key}' is {width_px}x{height_px}, but {INFO} gives the shape {shape}"
        if stray_s(np.arange(episode.length) / index.rate_hz, self._dataset.rate_hz):
            yield f"'{key}' runs at {index.rate_hz:g} fps, but {INFO} says {self._dataset.rate_hz:g}"


def _decode(clip: tuple[Episode, str]) -> list[Problem]:
    (episode, key), problems = clip, list[Problem]()
    with noting(problems, episode.index, "video"), closing(VideoReader(*episode.videos[key])) as video:
        for frame in range(episode.length):
            video.read(frame)
    return problems
