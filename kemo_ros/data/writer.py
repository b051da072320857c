"""Appends episodes to a LeRobot v3.0 dataset, which is whole at every instant.

An episode's files are drafted out of sight, then moved in so that each refers only to files already
there. Replacing info.json commits the episode. No saved episode's file is ever opened again.
"""

import json
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import filelock
import numpy as np

from kemo_ros.data import durable, metadata
from kemo_ros.data.footage import Footage
from kemo_ros.data.layout import DATA_PATH, EPISODES_PATH, INFO, STATS, TASKS, VIDEO_PATH, progress_path
from kemo_ros.data.parsing import reading
from kemo_ros.data.progress import Progress
from kemo_ros.data.schema import Schema
from kemo_ros.data.statistics import Distribution, lerobot_stats
from kemo_ros.errors import FileError, KemoError

# From 2048 s on, LeRobot's float32 timestamps are too coarse for its own frame lookup.
MAX_EPISODE_S = 1800
_LOCK, _DRAFTS = ".kemo.lock", ".kemo-drafts"


class DatasetWriter(ExitStack):
    """A context manager that creates or resumes a dataset, and keeps other writers out of it."""

    def __init__(self, root: Path, schema: Schema) -> None:
        super().__init__()
        self.root, self.schema, self.drafts = root, schema, root / _DRAFTS
        with durable.writing(root), ExitStack() as stack:
            self._require_ours()
            durable.make_folder(root)
            try:
                stack.enter_context(filelock.FileLock(root / _LOCK, timeout=0, thread_local=False))
            except filelock.Timeout:
                raise FileError(root, "is being written by another recorder") from None
            shutil.rmtree(self.drafts, ignore_errors=True)
            self.drafts.mkdir()
            stack.callback(shutil.rmtree, self.drafts, ignore_errors=True)
            if not (root / INFO).exists():
                self._create()
            progress = self._resume()
            self.episodes, self.frames = progress.episodes, progress.frames
            self.push(stack.pop_all())

    def add(self, instruction: str, columns: Mapping[str, np.ndarray], footage: Footage) -> int:
        """Save an episode durably and return its index.

        `columns` holds the state, the action and the schema's extras, each with one row per frame.
        """
        with durable.writing(self.root):
            try:
                after, files = self._episode(self._resume(), instruction, columns, footage)
                self._publish(files)
            finally:
                for clip in footage:
                    clip.path.unlink(missing_ok=True)
            self.episodes, self.frames = after.episodes, after.frames
            (self.root / progress_path(after.episodes - 1)).unlink()
        return after.episodes - 1

    def _require_ours(self) -> None:
        if (self.root / INFO).exists():
            if not any(self.root.glob("meta/kemo_statistics-*")):
                raise FileError(self.root, "is a dataset that another tool wrote; choose a new folder")
        elif self.root.exists() and (
            not self.root.is_dir() or any(path.name not in (_LOCK, _DRAFTS) for path in self.root.iterdir())
        ):
            raise FileError(self.root, "exists and is not a dataset; choose a new folder")

    def _create(self) -> None:
        files = {progress_path(0): Progress().to_npz(), INFO: metadata.info_json(self.schema, 0, 0, 0)}
        (self.drafts / "meta").mkdir()
        for path, content in files.items():
            (self.drafts / path).write_bytes(content)
            durable.sync(self.drafts / path)
        durable.publish(self.root, {"meta": self.drafts / "meta"})

    def _resume(self) -> Progress:
        """Read what is committed, and take back whatever a save that was cut short had moved in."""
        with reading(self.root / INFO):
            info = json.loads((self.root / INFO).read_bytes())
            if not (self.root / progress_path(info["total_episodes"])).exists():
                raise FileError(
                    self.root, "was changed by another tool, so it cannot grow; choose a new folder"
                )
            stored, progress = Schema.from_info(info), Progress.read(self.root, info)
        if progress.episodes and (differences := self.schema.differences(stored)):
            raise FileError(self.root, f"was recorded with a different rig; {'; '.join(differences)}")
        # A killed run may have left its commit in memory only.
        durable.sync(self.root / "meta")
        (self.root / progress_path(progress.episodes - 1)).unlink(missing_ok=True)
        if (begun := self.root / progress_path(progress.episodes + 1)).exists():
            place = metadata.place(progress.episodes)
            for pattern in (EPISODES_PATH, DATA_PATH, VIDEO_PATH):
                for path in self.root.glob(pattern.format(video_key="*", **place)):
                    durable.remove(path)
            self._publish({TASKS: metadata.tasks_parquet(progress.tasks), STATS: self._stats_json(progress)})
            durable.remove(begun)
        return progress

    def _episode(
        self, before: Progress, instruction: str, columns: Mapping[str, np.ndarray], footage: Footage
    ) -> tuple[Progress, dict[str, bytes | Path]]:
        """The progress after an episode, and its files in the order they must appear."""
        schema, index, place = self.schema, before.episodes, metadata.place(before.episodes)
        table = self._table(before, instruction, columns)
        rows = range(before.frames, before.frames + len(table["index"]))
        distributions = {name: list(map(Distribution.of, values.T)) for name, values in table.items()}
        videos = {}
        for key, clip in zip(schema.video_keys, footage, strict=True):
            if clip.frames != len(rows):
                raise KemoError(f"episode {index} has {len(rows)} rows, but {clip.frames} frames of '{key}'")
            distributions[key], videos[VIDEO_PATH.format(video_key=key, **place)] = clip.colours, clip.path
        after = before.after(instruction, len(rows), distributions)
        stats = lerobot_stats(distributions, len(rows), schema.video_keys)
        return after, {
            progress_path(after.episodes): after.to_npz(),  # first: it marks a save as begun
            **videos,
            TASKS: metadata.tasks_parquet(after.tasks),
            DATA_PATH.format(**place): metadata.data_parquet(table),
            EPISODES_PATH.format(**place): metadata.episode_parquet(
                schema, index, [instruction], rows, stats
            ),
            STATS: self._stats_json(after),
            INFO: metadata.info_json(schema, after.episodes, after.frames, len(after.tasks)),
        }

    def _table(
        self, before: Progress, instruction: str, columns: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Every column as a checked (frames, values) array."""
        index, frames = before.episodes, np.arange(max(map(len, columns.values())))
        if not 0 < len(frames) <= MAX_EPISODE_S * self.schema.rate_hz:
            raise KemoError(
                f"episode {index} has {len(frames)} frames; it needs from 1 up to {MAX_EPISODE_S} s"
            )
        columns = {
            **columns,
            **metadata.numbering(index, before.frames, len(frames), self.schema.rate_hz),
            "task_index": np.full_like(frames, [*before.tasks, instruction].index(instruction)),
        }
        table = {}
        for name, feature in self.schema.features().items():
            if feature["dtype"] == "video":
                continue
            values, (width,) = np.asarray(columns[name], feature["dtype"]), feature["shape"]
            if len(values) != len(frames) or values.size != len(frames) * width:
                raise KemoError(
                    f"'{name}' of episode {index} has shape {values.shape}, not {len(frames), width}"
                )
            table[name] = values.reshape(-1, width)
            for frame, joint in np.argwhere(~np.isfinite(table[name]))[:1]:
                raise KemoError(
                    f"'{name}' of {feature['names'][joint]} is not finite in episode {index}, frame {frame}"
                )
        return table

    def _stats_json(self, progress: Progress) -> bytes:
        return json.dumps(
            lerobot_stats(progress.distributions, progress.frames, self.schema.video_keys)
        ).encode()

    def _publish(self, files: Mapping[str, bytes | Path]) -> None:
        drafts = {}
        try:
            for number, (path, content) in enumerate(files.items()):
                drafts[path] = content if isinstance(content, Path) else self.drafts / str(number)
                if isinstance(content, bytes):
                    drafts[path].write_bytes(content)
            durable.publish(self.root, drafts)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
