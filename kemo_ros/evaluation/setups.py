"""Describes what is being scored, closely enough to tell when an earlier result no longer holds."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NamedTuple, Self

from kemo_ros import files
from kemo_ros.evaluation.outcomes import Setup
from kemo_ros.runtime.bundle import Bundle


class Player(NamedTuple):
    model: str
    model_digest: str

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        settings = bundle.manifest.model_dump_json(exclude={"provenance"})
        return cls(bundle.folder.resolve().name, digest(bundle.fingerprint, settings))


EXPERT = Player("expert", "")


def simulated_setup(player: Player, task_name: str, **conditions: Any) -> Setup:
    """`conditions` are further fields of the setup."""
    from kemo_ros.sim.task import PAPER_TASKS, RECALL_TASKS, find_task  # a real robot needs no MuJoCo

    task = find_task(task_name)
    return Setup(
        **player._asdict(),
        task=task_name,
        task_digest=digest(version("kemo_ros"), inspect.getsource(inspect.getmodule(task) or task)),
        stage_names=task.stages,
        group="paper" if task_name in PAPER_TASKS else "recall" if task_name in RECALL_TASKS else "",
        **conditions,
    )


def real_setup(player: Player, instruction: str, stage_names: Sequence[str]) -> Setup:
    return Setup(
        **player._asdict(),
        task=instruction or "task",
        task_digest=digest(*stage_names),
        stage_names=tuple(stage_names),
        played="real",
    )


def digest(*parts: str) -> str:
    return files.digest(*parts)[:12]  # the length that results files hold
