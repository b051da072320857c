"""Finds a dataset that is named `owner/name`, where LeRobot would."""

import difflib
import logging
import os
from pathlib import Path

from kemo_ros.data.layout import INFO, VERSIONS
from kemo_ros.errors import FileError, needs_extra
from kemo_ros.files import hub_name

_REVISIONS = (*reversed(VERSIONS), "main")  # LeRobot tags a dataset with its format; best first
_log = logging.getLogger(__name__)


def locate(path: Path) -> Path:
    """The folder of a hub name, downloaded if need be. Any other path, and any that exists, is unchanged."""
    if not (name := hub_name(path)):
        return path
    with needs_extra("convert"):
        from huggingface_hub import constants

    home = Path(os.environ.get("HF_LEROBOT_HOME") or Path(constants.HF_HOME) / "lerobot").expanduser()
    if (home / name / INFO).is_file():
        return home / name
    neighbours = [info.parent.parent.name for info in path.parent.glob(f"*/{INFO}")]
    for near in difflib.get_close_matches(path.name, neighbours, n=1):
        raise FileError(path, f"does not exist; did you mean '{path.with_name(near)}'?")
    return _snapshot(name, home / "hub")


def _snapshot(name: str, cache: Path) -> Path:
    from huggingface_hub import errors, list_repo_refs, snapshot_download

    try:
        refs = list_repo_refs(name, repo_type="dataset")
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        cause = "no such folder here, and no such dataset on the hub (a private one needs `hf auth login`)"
        raise FileError(name, f"does not exist: {cause}") from error
    except Exception as error:  # whichever HTTP library the hub uses has errors of its own
        if cached := _cached(name, cache):
            return cached
        cause = "no such folder here or in LeRobot's cache, and the hub cannot be asked for that name"
        raise FileError(name, f"does not exist: {cause}") from error
    tags = {ref.name for ref in (*refs.branches, *refs.tags)}
    revision = next((it for it in _REVISIONS if it in tags), "main")
    _log.info("%s is no folder here; using the hub's dataset at %s", name, revision)
    try:
        return Path(snapshot_download(name, repo_type="dataset", revision=revision, cache_dir=cache))
    except Exception as error:
        raise FileError(name, "could not be downloaded: " + str(error).partition("\n")[0]) from error


def _cached(name: str, cache: Path) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    for revision in _REVISIONS:
        if isinstance(info := try_to_load_from_cache(name, INFO, cache, revision, "dataset"), str):
            return Path(info).parent.parent
    return None
