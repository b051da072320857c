"""Which episodes a LeRobot dataset holds, and where their files are."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kemo_ros.data.layout import INFO, progress_path
from kemo_ros.data.parsing import filled_lines, open_table, reading
from kemo_ros.errors import FileError
from kemo_ros.files import inside

# Names in braces, padded to a few digits at most. Python's format could reach attributes, or fill the memory.
_TEMPLATE = re.compile(r"([^{}]|\{[a-z_]+(:0?[0-9]{0,2}d?)?\}){0,1000}")

Faults = list[tuple[int | None, FileError]]  # each with its episode, if known


@dataclass(frozen=True)
class Episode:
    index: int
    length: int
    instruction: str
    table: Path
    videos: dict[str, tuple[Path, float]]  # by feature key: the file, and the episode's start in it (s)


class Listing:
    """Given `faults`, errors are put there and the sound episodes are kept."""

    def __init__(
        self, root: Path, info: dict[str, Any], video_keys: Sequence[str], faults: Faults | None
    ) -> None:
        self._root, self._info, self._video_keys, self._faults = root, info, video_keys, faults
        self.entries: dict[int, dict[str, Any]] = {}  # each episode's row in meta/, without statistics
        self.episodes = self._list_v3() if info["codebase_version"] == "v3.0" else self._list_v2()

    def _list_v2(self) -> list[Episode]:
        path, chunk_size = inside(self._root, "meta/episodes.jsonl"), self._info["chunks_size"]
        with reading(path):
            lines = filled_lines(path)
        # Some published datasets name chunk folders by episode in info.json, but by chunk on disk.
        if not self._path("data_path", episode_index=1, episode_chunk=0).parent.exists():
            for name in ("data_path", "video_path"):
                self._info[name] = (self._info.get(name) or "").replace(
                    "chunk-{episode_index", "chunk-{episode_chunk"
                )
        episodes = []
        for line in lines:
            head = None
            with self._entry(), reading(path):
                head = self._head(json.loads(line))
            if not head:
                continue
            place = {"episode_index": head[0], "episode_chunk": head[0] // chunk_size}
            videos = {
                key: (self._path("video_path", video_key=key, **place), 0.0) for key in self._video_keys
            }
            episodes.append(Episode(*head, self._path("data_path", **place), videos))
        return self._checked(path, episodes)

    def _list_v3(self) -> list[Episode]:
        episodes = []
        for path in sorted(self._root.glob("meta/episodes/*/*.parquet")):
            inside(self._root, path.relative_to(self._root))
            with self._entry(), reading(path), open_table(path) as file:
                wanted = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
                for row in file.read(wanted).to_pylist():
                    with self._entry(row["episode_index"]), reading(path):
                        episodes.append(self._v3_episode(row))
        total = self._info.get("total_episodes", 0)
        if len(episodes) == total + 1 and (self._root / progress_path(total)).exists():
            episodes.pop()  # a save under way, or cut short: info.json is what commits it
        return self._checked(self._root / "meta" / "episodes", episodes)

    def _checked(self, path: Path, listed: list[Episode]) -> list[Episode]:
        with self._entry():
            if len(listed) < (total := self._info.get("total_episodes", 0)):
                raise FileError(path, f"lists {len(listed)} episodes, but {INFO} says {total}")
        episodes: dict[int, Episode] = {}
        for episode in listed:
            with self._entry(episode.index):
                if episode.index in episodes:
                    raise FileError(path, f"lists episode {episode.index} twice")
                if episode.length < 1:
                    raise FileError(path, f"gives episode {episode.index} a length of {episode.length}")
                episodes[episode.index] = episode
        return [episodes[index] for index in sorted(episodes)]

    @contextmanager
    def _entry(self, episode: int | None = None) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            if self._faults is None:
                raise
            self._faults.append((episode, error))

    def _head(self, row: dict[str, Any]) -> tuple[int, int, str]:
        index, tasks = int(row["episode_index"]), row.get("tasks") or [""]
        self.entries.setdefault(index, row)
        return index, int(row["length"]), tasks if isinstance(tasks, str) else str(tasks[0])

    def _v3_episode(self, row: dict[str, Any]) -> Episode:
        def place(prefix: str) -> dict[str, int]:
            return {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}

        videos = {
            key: (
                self._path("video_path", video_key=key, **place(f"videos/{key}")),
                float(row[f"videos/{key}/from_timestamp"]),
            )
            for key in self._video_keys
        }
        return Episode(*self._head(row), self._path("data_path", **place("data")), videos)

    def _path(self, template: str, **fields: object) -> Path:
        with reading(self._root / INFO):
            if not _TEMPLATE.fullmatch(self._info[template]):
                raise FileError(
                    self._root / INFO, f"{template} is not a path with fields like {{file_index:03d}}"
                )
            return inside(self._root, self._info[template].format(**fields))
