"""What the next episode needs to know of those before it, so that saving never reads them."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kemo_ros.data.layout import TASKS, progress_path
from kemo_ros.data.parsing import open_table, reading
from kemo_ros.data.statistics import Distribution, Distributions
from kemo_ros.errors import FileError

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Progress:
    episodes: int = 0
    frames: int = 0
    tasks: list[str] = field(default_factory=list)
    distributions: Distributions = field(default_factory=dict)

    @staticmethod
    def read(root: Path, info: dict[str, Any]) -> "Progress":
        path = root / progress_path(info["total_episodes"])
        with reading(path), np.load(path) as file:
            if (version := file["format_version"]) != _FORMAT_VERSION:
                raise FileError(path, f"has format version {version}; we read {_FORMAT_VERSION}")
            distributions = {str(key): list(map(Distribution.unpack, file[key])) for key in file["features"]}
        if not distributions:
            return Progress()
        with reading(root / TASKS), open_table(root / TASKS) as file:
            tasks = file.read(use_threads=False)["task"].to_pylist()[: info["total_tasks"]]
        return Progress(info["total_episodes"], info["total_frames"], tasks, distributions)

    def after(self, instruction: str, frames: int, distributions: Distributions) -> "Progress":
        if self.episodes:
            distributions = {
                key: [old + new for old, new in zip(self.distributions[key], columns, strict=True)]
                for key, columns in distributions.items()
            }
        tasks = self.tasks if instruction in self.tasks else [*self.tasks, instruction]
        return Progress(self.episodes + 1, self.frames + frames, tasks, distributions)

    def to_npz(self) -> bytes:
        arrays: dict[str, Any] = {"format_version": _FORMAT_VERSION, "features": list(self.distributions)}
        for key, columns in self.distributions.items():
            arrays[key] = np.array([column.pack() for column in columns])
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        return buffer.getvalue()
