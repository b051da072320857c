"""Converts and merges datasets. The result appears whole or not at all, and sources are only read."""

import functools
import glob
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kemo_ros.conversion.discovery import find_sources
from kemo_ros.conversion.export import Export, measure
from kemo_ros.conversion.problems import Problem, Report
from kemo_ros.conversion.source import Description, Hints, Job, Piece, Source, merged
from kemo_ros.conversion.tables import is_vector, not_finite, values_of
from kemo_ros.data.hub import locate
from kemo_ros.data.layout import ACTION, STATE
from kemo_ros.data.statistics import Distributions
from kemo_ros.data.writer import MAX_EPISODE_S
from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import inside, require_unused, staged
from kemo_ros.parallel import run_all

_LOCK = "kemo-converting.lock"
_PARALLEL_COPIES = 100  # fewer episodes are copied in less time than workers take to start


def convert(
    paths: Sequence[Path], target: Path, version: str, excluded: Sequence[Collection[int]], hints: Hints
) -> Report:
    """`excluded` holds the episodes to leave out of each path."""
    require_unused(target)
    paths = [locate(path) for path in paths]
    _require_apart(paths, target)
    sources = find_sources(paths, excluded, hints)
    description, files = merged(sources), _carried_files(sources)
    for key in description.video_keys:
        inside(target, key)
    notes = [note for source in sources for note in source.notes] + list(_notes(sources, description))
    problems = [Problem(None, "conversion", note) for note in dict.fromkeys(notes)]
    jobs = [job for source in sources for job in source.jobs]
    workers = None if description.encoded or len(jobs) > _PARALLEL_COPIES else 1
    with _draft(target) as (root, drafts):
        export = Export(root, description, version)
        pieces = run_all(functools.partial(_prepare, description, drafts), jobs, "converting", workers)
        with closing(pieces):
            for job, (piece, measured) in zip(jobs, pieces, strict=True):
                problems += (
                    Problem(export.episodes, "conversion", f"{job.name}: {it}") for it in piece.notes
                )
                export.add(piece, measured)
        export.finish(resumable=all(source.resumable for source in sources))
        for name, content in files.items():
            (root / name).write_bytes(content)
    return Report(export.episodes, export.frames, problems)


def _require_apart(paths: Sequence[Path], target: Path) -> None:
    seen: set[Path] = set()
    for path in paths:
        if target.resolve().is_relative_to(path.resolve()):
            raise FileError(target, f"is inside the source {path}, which is never written to")
        if path.resolve() in seen:
            raise FileError(path, "is given twice")
        seen.add(path.resolve())


def _carried_files(sources: Sequence[Source]) -> dict[str, bytes]:
    """Files that give columns their meaning must agree. Every licence is kept."""
    files: dict[str, bytes] = {}
    for number, source in enumerate(sources, 1):
        for name, path in source.files.items():
            if files.setdefault(name, content := path.read_bytes()) != content:
                if name.startswith("meta/"):
                    raise KemoError(f"{source.path} does not match {sources[0].path}; its {name} differs")
                files[f"{name}.{number}"] = content
    return files


def _notes(sources: Sequence[Source], description: Description) -> Iterator[str]:
    if any(source.copies for source in sources):
        for key in sorted(description.encoded):
            yield f"'{key}' is encoded again, as its codecs differ or its episodes do not start on keyframes"
    for key, feature in description.columns.items():
        if not is_vector(feature) and feature["dtype"] not in ("video", "image", "string"):
            yield f"'{key}' is kept, but gets no statistics"


@contextmanager
def _draft(target: Path) -> Iterator[tuple[Path, Path]]:
    """The folder that becomes `target`, and one for videos on their way there."""
    place = target.resolve()
    # What a killed conversion left may be large. A running one holds its lock.
    for lock in place.parent.glob(f".{glob.escape(place.name)}.*/{_LOCK}"):
        with suppress(Timeout), FileLock(lock, blocking=False):
            shutil.rmtree(lock.parent, ignore_errors=True)
    with staged(target) as root, FileLock(root.parent / _LOCK):
        try:
            yield root, root.parent
        except OSError as error:
            raise FileError(target, f"cannot be written: {error.strerror or error}") from error


def _prepare(description: Description, drafts: Path, job: Job) -> tuple[Piece, Distributions]:
    try:
        piece = job.make(description, drafts)
        length = len(piece.columns[STATE])
        if length > MAX_EPISODE_S * description.rate_hz:
            raise KemoError(f"it lasts {length / description.rate_hz:.0f} s; the limit is {MAX_EPISODE_S} s")
        for key, clip in piece.clips.items():
            if clip.frames != length:
                raise KemoError(f"it has {length} rows, but {clip.frames} frames of '{key}'")
        for key in piece.columns.keys() & {STATE, ACTION}:
            if fault := not_finite(values_of(piece.columns[key]), key, description.columns[key]):
                raise KemoError(fault)
    except KemoError as error:
        raise FileError(job.name, str(error).removeprefix(f"{job.name}: ")) from error
    except OSError as error:  # FFmpeg's own kinds do not survive the trip from a worker
        raise OSError(error.errno, error.strerror) from error
    return piece, measure(piece.columns, description)
