"""Videos of failed runs. Lockstep repeats itself exactly, so a run is filmed only once it has failed."""

import re
from collections.abc import Sequence
from contextlib import closing
from itertools import chain, zip_longest
from pathlib import Path

from kemo_ros.data.video import VideoWriter
from kemo_ros.evaluation.film import Film
from kemo_ros.evaluation.outcomes import Outcome
from kemo_ros.evaluation.score import Cell, forget_players, play
from kemo_ros.evaluation.summary import Summary
from kemo_ros.files import staged
from kemo_ros.parallel import run_all

VIDEOS = "failures"
_EVERY_STEPS = 3
_ENDING_FRAMES = 20


def film_failures(
    summary: Summary, cells: Sequence[Cell], most: int, folder: Path, workers: int | None = None
) -> dict[Outcome, str]:
    """Film up to `most` runs of each cell, and return the videos' paths within `folder`.

    Each way of failing is filmed once before any is filmed twice.
    """
    videos = {}
    for key, outcomes in summary.cells.items():
        in_turn = chain.from_iterable(zip_longest(*(seeds for _, seeds in summary.first_errors(*key))))
        for seed in [seed for seed in in_turn if seed is not None][:most]:
            videos[outcomes[seed]] = f"{VIDEOS}/{_name(outcomes[seed])}.mp4"
    by_setup = {cell.setup: cell for cell in cells}
    missing = [
        (by_setup[outcome.setup], outcome.seed, folder / name)
        for outcome, name in videos.items()
        if not (folder / name).exists()
    ]
    try:
        list(run_all(_film, missing, "videos", workers))
    finally:
        forget_players()
    return videos


def _name(outcome: Outcome) -> str:
    setup = outcome.setup
    parts = (setup.task, setup.model[:60], setup.disturbance, f"seed{outcome.seed}", setup.digest)
    return re.sub(r"[^A-Za-z0-9]+", "-", " ".join(parts))


def _film(job: tuple[Cell, int, Path]) -> None:
    cell, seed, path = job
    task, episode, steps = play(cell, seed)
    world, film = task.world, Film(task.world.robot.camera_names)
    rate_hz, poses, shown = world.robot.step_rate_hz, [world.poses()], set[int]()

    def draw(caption: str) -> None:
        remembered = episode.writer.recall.keyframe_ids if episode else ()
        for step in sorted({*remembered} - shown):
            film.add_keyframe(step, step / rate_hz, world.render(poses[step])[0])
            shown.add(step)
        video.write(
            film.draw(world.render(poses[-1]), f"{len(poses) / rate_hz:.1f} s  {caption}", remembered)
        )

    with staged(path) as draft:
        video = VideoWriter(draft, rate_hz / _EVERY_STEPS, film.width_px, film.height_px)
        with closing(video):
            for step, _ in enumerate(steps):
                poses.append(world.poses())
                if step % _EVERY_STEPS == 0:
                    draw(f"due: {task.stages[task.progress.stages]}")
            for _ in range(_ENDING_FRAMES):
                draw(task.progress.failure)
