"""Continuous simulated episodes: each node's memory, and the rates. The method is in docs/faults.md."""

import argparse
import json
import re
import statistics
import sys
import time
from pathlib import Path

from tqdm import trange

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fakes.graph import Graph

PARTS = 6


def own_megabytes(pid: int) -> float:
    """Without mapped files and shared memory, which fill up to a fixed size."""
    return round(int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    args = parser.parse_args()
    parts = []
    with Graph("rollout", "--episodes", 10**6) as graph:
        for _ in trange(PARTS):
            time.sleep(60 * args.minutes / PARTS)
            megabytes = {node: own_megabytes(pid) for node, pid in graph.nodes().items()}
            parts.append({"episodes": graph.episode.index, "megabytes": megabytes})
        episodes = graph.interrupt()
    for first, part in zip([0, *(part["episodes"] for part in parts)], parts, strict=False):
        for name in ("control_rate_hz", "real_time_factor", "success"):
            values = [episode[name] for episode in episodes[first : part["episodes"]]]
            part[name] = round(statistics.fmean(values), 3) if values else None
    print(json.dumps({"parts": parts}))


if __name__ == "__main__":
    main()
