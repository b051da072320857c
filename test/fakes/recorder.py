"""Recorders for a test to start as a process: `until-killed ROOT FIRST`, and `full-disk MOUNT COPY`."""

import itertools
import json
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from fakes.episodes import read_back, record, rows, small_rig

from kemo_ros.data.recording import Recording
from kemo_ros.errors import KemoError

PAGE_BYTES = 4096


def until_killed(root, first):
    print("opening", flush=True)
    with Recording(Path(root), small_rig()) as recording:
        for number in range(int(first), int(first) + 2):
            print("recording", flush=True)
            take = recording.begin(f"task {number}")
            for row in rows(number):
                take.add(row)
            print("saving", number, flush=True)
            take.save()
            print("saved", number, flush=True)
        signal.pause()


def full_disk(mount, copy):
    """Try to save with ever more room, and report each outcome."""
    root, filler, outcomes = Path(mount) / "demos", Path(mount) / "filler", []

    def attempt(recording, free_pages, steps=None):
        filler.write_bytes(b"")
        filler.write_bytes(bytes(shutil.disk_usage(mount).free - free_pages * PAGE_BYTES))
        error = None
        try:
            record(recording, 1, steps)
        except KemoError as caught:
            error = str(caught)
        free = shutil.disk_usage(mount).free // PAGE_BYTES
        outcomes.append({"error": error, "episodes": read_back(root), "leaked_pages": free_pages - free})
        return error

    with Recording(root, small_rig()) as recording:
        record(recording, 0)
        noise = np.random.default_rng(0).integers(0, 256, (300, 2, 48, 64, 3), np.uint8)
        attempt(recording, 20, [replace(row, images=it) for row, it in zip(rows(1, 300), noise, strict=True)])
        # The running statistics are by far the largest file, so skip the sizes that all fail on it.
        statistics_pages = next(root.glob("meta/*.npz")).stat().st_size // PAGE_BYTES
        for free_pages in itertools.chain(range(6), itertools.count(statistics_pages, 2)):
            if not attempt(recording, free_pages):
                break
    filler.unlink()
    with Recording(root, small_rig()) as recording:
        record(recording, 2)
    shutil.copytree(root, copy)
    print(json.dumps(outcomes))


if __name__ == "__main__":
    {"until-killed": until_killed, "full-disk": full_disk}[sys.argv[1]](*sys.argv[2:])
