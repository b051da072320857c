"""Works out what each source is, and which of its episodes are wanted."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path

from kemo_ros.conversion.lerobot import lerobot_source
from kemo_ros.conversion.recorded import numbered
from kemo_ros.conversion.source import Hints, Source
from kemo_ros.data.layout import INFO
from kemo_ros.errors import FileError, KemoError, needs_extra

_HDF5, _BAG = (".hdf5", ".h5"), (".mcap", ".db3")
_BAG_METADATA = "metadata.yaml"


def find_sources(paths: Sequence[Path], excluded: Sequence[Collection[int]], hints: Hints) -> list[Source]:
    """`excluded` holds the episodes to leave out of each path."""
    sources, bags, imported = list[Source](), None, False
    for path, unwanted in zip(paths, excluded, strict=True):
        if not path.exists() or (path / INFO).exists() or (path / "meta_data").exists():
            sources += filter(None, [lerobot_source(path, unwanted)])
            continue
        imported, recordings = True, _recordings(path)
        for index in sorted(set(unwanted) - recordings.keys()):
            raise KemoError(f"{path} has no episode {index}; it holds {min(recordings)} to {max(recordings)}")
        folder = path.resolve().parent if path in recordings.values() else path.resolve()
        instruction = hints.instruction or folder.name.replace("_", " ")
        notes = [f"{recordings[index]} is left out" for index in sorted(unwanted)]
        if not hints.instruction:
            notes.append(f"the task is {instruction!r}, after the folder; --instruction sets another")
        for recording in (it for index, it in recordings.items() if index not in unwanted):
            if recording.suffix in _HDF5:
                with needs_extra("convert"):
                    from kemo_ros.conversion.aloha import aloha_source
                source = aloha_source(recording, instruction, hints.rate_hz)
            else:
                with needs_extra("convert"):
                    from kemo_ros.conversion.bags import Bags
                bags = bags or Bags(recording, hints)
                source = bags.source(recording, instruction)
            sources.append(dataclasses.replace(source, notes=source.notes + notes))
    if not sources:
        raise KemoError("every episode is left out, so there is nothing to convert")
    if not bags and (hints.joints or hints.actions or hints.cameras):
        raise KemoError("--joints, --actions and --camera name topics, and no source is a bag")
    if not imported and (hints.instruction or hints.rate_hz):
        raise KemoError(
            "--instruction and --fps are for bags and HDF5 files; a LeRobot dataset keeps its own"
        )
    return sources


def _recordings(path: Path) -> dict[int, Path]:
    try:
        found = _bags_and_files(path, depth=2)
    except OSError as error:
        raise FileError(error.filename, f"cannot be read: {error.strerror}") from error
    if not found:
        raise FileError(path, "holds no LeRobot dataset, ROS 2 bag (.mcap, .db3) or ALOHA file (.hdf5)")
    return numbered(found)


def _bags_and_files(path: Path, depth: int) -> list[Path]:
    """A bag's folder is one episode, however many files it was split into."""
    if (path / _BAG_METADATA).is_file() or (path.suffix in (*_HDF5, *_BAG) and path.is_file()):
        return [path]
    if not depth or not path.is_dir():
        return []
    children = [child for child in path.iterdir() if not child.name.startswith(".")]
    if {f"{path.name}_0", f"{path.name}_1"} <= {it.stem for it in children if it.suffix in _BAG}:
        raise FileError(path, f"is a split bag without {_BAG_METADATA}; `ros2 bag reindex` restores it")
    return [found for child in children for found in _bags_and_files(child, depth - 1)]
