"""What a policy family supplies. Each is a folder here, with `family.py` and, for torch, `model.py`."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from kemo_ros.errors import unknown

ANY_CHECKPOINT = "lerobot"  # the family of the checkpoints that no other takes


@dataclass(frozen=True)
class Family:
    """The facts about a family that need no torch."""

    name: str
    runtime: str  # the module in kemo_ros.runtime whose POLICY runs it
    trainer: str | None  # the module in kemo_ros.training whose `train` trains it
    extra: str  # what to install for its model
    files: tuple[str, ...] = ()  # that each of its bundles must hold
    needs_instruction: bool = False
    # Given a LeRobot checkpoint's config.json, why its model cannot be that checkpoint; empty if it can.
    objection: Callable[[Mapping[str, Any]], str] = lambda _: "it takes no LeRobot checkpoint"

    def model(self) -> Any:
        """Its torch module's class."""
        return importlib.import_module(f"{__package__}.{self.name}.model").MODEL


def family_names() -> list[str]:
    return sorted(path.parent.name for path in Path(__file__).parent.glob("*/family.py"))


def find_family(name: str) -> Family:
    return importlib.import_module(f"{__package__}.{name}.family").FAMILY


def family_of_checkpoint(config: Mapping[str, Any]) -> Family:
    own = (family for family in map(find_family, family_names()) if family.name != ANY_CHECKPOINT)
    return next((family for family in own if not family.objection(config)), find_family(ANY_CHECKPOINT))


def _known(name: str) -> str:
    if name not in family_names():
        raise ValueError(unknown("policy", name, family_names()))
    return name


FamilyName = Annotated[str, AfterValidator(_known)]
