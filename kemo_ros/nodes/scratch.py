"""The files through which a launcher and its nodes talk."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from kemo_ros.nodes.options import Options

PARAMETERS = "parameters.yaml"
_ERROR = "error"
_RESULTS = "results.jsonl"


def claim_error(options: Options) -> bool:
    """Note that the run has failed. True for the first node to do so, which is the one that says why."""
    try:
        if options.scratch:
            (options.scratch / _ERROR).touch(exist_ok=False)
    except OSError:
        return False
    return True


def has_run_before(options: Options, node: str) -> bool:
    """Notes that it runs now."""
    if not options.scratch:
        return False
    before = (marker := options.scratch / f"started-{node}").exists()
    with suppress(OSError):
        marker.touch()
    return before


def has_failed(options: Options) -> bool:
    return bool(options.scratch and (options.scratch / _ERROR).exists())


def write_note(options: Options, node: str, saved: dict[str, Any]) -> None:
    """For its successor. It need only outlive a process, so it neither waits nor fails with the disk."""
    if options.scratch:
        with suppress(OSError):
            (draft := options.scratch / f"{node}.draft").write_text(json.dumps(saved))
            draft.replace(draft.with_suffix(".json"))


def read_note(options: Options, node: str) -> dict[str, Any]:
    path = options.scratch and options.scratch / f"{node}.json"
    return json.loads(path.read_text()) if path and path.exists() else {}


def add_result(options: Options, result: dict[str, Any]) -> None:
    if options.scratch:
        with (options.scratch / _RESULTS).open("a") as file:
            print(json.dumps(result), file=file)


def read_results(scratch: Path) -> list[dict[str, Any]]:
    path = scratch / _RESULTS
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
