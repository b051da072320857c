"""What a simulated task supplies, and how it is scored. Each is one file in `tasks/`, found by its name."""

import functools
import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kemo_ros.errors import KemoError, unknown
from kemo_ros.robot import Robot
from kemo_ros.sim import tasks
from kemo_ros.sim.disturbance import UNDISTURBED, Disturbance
from kemo_ros.sim.expert import Expert, Script, home_joints
from kemo_ros.sim.moves import Move, Place
from kemo_ros.sim.world import World

# Each use draws scenes from its own random stream, so no seed can put an evaluation scene in training.
EVALUATION, DEMONSTRATION, PRETRAINING, VALIDATION = range(4)

PAPER_TASKS = ("swap-foods", "find-block", "cover-blocks", "box-refill", "make-sandwich", "drawer-items")
RECALL_TASKS = ("up-down-3-times", "put-back", "plate-recall", "tapped-cup")

_RAISED_M = 0.04
_NUDGED_M = 0.02  # a prop that is higher than this has been taken


@dataclass(frozen=True)
class Progress:
    stages: int = 0  # completed in order, before the first error
    failure: str = ""
    success: bool = False
    timed_out: bool = False

    @property
    def done(self) -> bool:
        return self.success or bool(self.failure)


class Task(ABC):
    """A scene, and the moves that must be made in it, in order."""

    instruction: ClassVar[str]
    stages: ClassVar[tuple[str, ...]]
    time_limit_s: ClassVar[float]
    props_xml: ClassVar[str]
    prop_kinds: ClassVar[tuple[tuple[str, ...], ...]]  # names of the props that look alike, kind by kind
    recall_move: ClassVar[int]  # this many moves are done when a fact has been seen and is about to be needed
    choices: ClassVar[tuple[Place, ...]] = ()  # leaving a prop on the wrong one of these ends the episode
    facts: ClassVar[tuple[tuple[str, Place], ...]] = ()  # "this prop is there": what may need remembering
    pace: ClassVar[float] = 1.0  # of the expert
    has_example: ClassVar[bool] = False  # whether the expert first shows the moves, in another layout

    def __init__(self, robot: Robot) -> None:
        self.world = World(robot, self.props_xml)
        self.moves: Sequence[Move] = ()
        self.moves_done = 0
        self.elapsed_s = 0.0
        self.wait_s = 0.0  # before the work may start
        self.progress = Progress()
        self.disturbance = UNDISTURBED
        self._seeds = (0, 0, 0)
        self._places: dict[str, Place] = {}  # where each prop was last left
        self.raised = False  # whether the prop that is due has been lifted high

    def reset(
        self,
        seed: int,
        stream: int = EVALUATION,
        disturbance: Disturbance = UNDISTURBED,
        hidden_seed: int | None = None,
    ) -> np.random.Generator:
        """Lay out scene `seed`, and return the generator for the episode's other random choices.

        `hidden_seed` gives the same layout with another scene's hidden facts.
        """
        self._seeds = (stream, seed, seed if hidden_seed is None else hidden_seed)
        self.world.clear()
        self.moves_done, self.elapsed_s, self.raised = 0, 0.0, False
        self.progress, self.disturbance = Progress(), disturbance
        return self.lay_out(move_arms=True)

    def lay_out(self, example: bool = False, move_arms: bool = False) -> np.random.Generator:
        """Put the props as they are at the start of this scene, or of the example that goes with it."""
        stream, seed, hidden_seed = self._seeds
        rng = np.random.default_rng([stream, seed, 3 * example])
        joints = home_joints(rng)
        if move_arms:
            self.world.set_joints(joints)
        self._places = {}
        self.moves = self.arrange(rng, np.random.default_rng([stream, hidden_seed, 1]))
        self.world.refresh()
        return rng

    def disturbance_rng(self) -> np.random.Generator:
        """Apart from the others, so that every policy meets the same disturbances in the same scene."""
        return np.random.default_rng([*self._seeds[:2], 2])

    def score(self, elapsed_s: float) -> Progress:
        """Update and return the progress; call once per step."""
        self.elapsed_s = elapsed_s
        self.animate()
        if not self.progress.done:
            move, stage = self.moves[self.moves_done], self.progress.stages
            self.raised |= self.world.position_m(move.prop)[2] > move.onto.height_m + _RAISED_M
            if failure := self.mistake(move):
                failure = f"{failure} when '{self.stages[stage]}' was due"
            elif self.completed(move):
                self._places[move.prop], self.raised = move.onto, False
                self.moves_done += 1
                stage += move.scored
            success = self.moves_done == len(self.moves)
            if timed_out := not (success or failure) and elapsed_s >= self.time_limit_s:
                failure = f"ran out of time at '{self.stages[stage]}'"
            self.progress = Progress(stage, failure, success, timed_out)
        return self.progress

    @abstractmethod
    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        """Place the props by `rng`, draw the facts to be remembered from `hidden`, and return the moves."""

    def animate(self) -> None:  # noqa: B027
        """Move whatever moves by itself to where it is at `elapsed_s`."""

    def completed(self, move: Move) -> bool:
        return (self.raised or not move.raised) and self.left_on(move.prop, move.onto)

    def mistake(self, move: Move) -> str:
        """What has gone wrong while `move` was due, or an empty string."""
        world = self.world
        for prop, place in self._places.items():
            if prop != move.prop and not world.stands_on(prop, place, lifted_m=_NUDGED_M):
                return f"moved the {self.name_of(prop)}"
        if world.fallen(move.prop):
            return f"knocked the {self.name_of(move.prop)} over"
        allowed = (self._places[move.prop], move.onto)
        wrong = next((place for place in self.choices if self.left_on(move.prop, place)), None)
        if wrong and not any(world.stands_on(move.prop, place) for place in allowed):
            return f"left the {self.name_of(move.prop)} on the {self.name_of(wrong.body)}"
        return ""

    def name_of(self, body: str) -> str:
        return body

    def demonstrate(self, expert: Expert) -> Script:
        yield from expert.keep_still(lambda: self.elapsed_s < self.wait_s)
        yield from expert.perform(self.moves)

    def scatter(
        self, rng: np.random.Generator, fixture: str, x_m: float, y_m: float, spread_m: float = 0.02
    ) -> None:
        """Put `fixture` within `spread_m` each way of a point on the table."""
        self.world.place(fixture, (x_m, y_m, 0.0) + rng.uniform(-spread_m, spread_m, 3) * (1, 1, 0))

    def stand(self, rng: np.random.Generator, prop: str, place: Place) -> None:
        """Start `prop` on `place`, as far off centre as the expert would leave it."""
        self.world.place(prop, self.world.spot_m(place) + rng.normal(0.0, 0.003, 3) * (1, 1, 0))
        self.expect(prop, place)

    def expect(self, prop: str, place: Place) -> None:
        """`prop` starts on `place`, and has to stay there until its move."""
        self._places[prop] = place

    def left_on(self, prop: str, place: Place) -> bool:
        return self.world.stands_on(prop, place) and not self.world.touched(prop)


def task_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(tasks.__path__)]


def select_tasks(names: Sequence[str]) -> list[str]:
    """Tasks by name or by group, each once."""
    groups = {"all": task_names(), "paper": PAPER_TASKS, "recall": RECALL_TASKS}
    for name in names:
        if name not in groups and name not in groups["all"]:
            raise KemoError(unknown("task", name, [*groups["all"], *groups]))
    return list(dict.fromkeys(task for name in names for task in groups.get(name, [name])))


def find_task(name: str) -> type[Task]:
    if name not in task_names():
        raise KemoError(unknown("task", name, task_names()))
    task: type[Task] = importlib.import_module(f"{tasks.__name__}.{name.replace('-', '_')}").TASK
    return task


@functools.cache
def shared_task(name: str) -> Task:
    """One for each process, for workers that play one episode after another."""
    return find_task(name)(Robot.load())
