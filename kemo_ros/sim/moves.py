"""The words that tasks are written in: a prop, how it is held, and where it goes."""

from dataclasses import dataclass

LEFT, RIGHT = range(2)


@dataclass(frozen=True)
class Grip:
    """Where a prop is held, from its origin, and the gripper's opening when it squeezes and lets go."""

    offset_m: tuple[float, float, float]
    opening: float = 0.18
    # Leaving half open and arriving fully open lets a single frame tell the two apart.
    released: float = 0.62
    clearance_m: float = 0.07  # how high the expert comes in, and carries
    slides: bool = False  # along its rails, and is never lifted


@dataclass(frozen=True)
class Place:
    """Somewhere to stand a prop: within `within_m` of a body's origin, `height_m` above the table."""

    body: str
    within_m: float = 0.03
    height_m: float = 0.0
    aim_m: tuple[float, float] = (0.0, 0.0)  # the spot that the expert picks, from the origin


@dataclass(frozen=True)
class Move:
    """One arm takes a prop to a place, and goes home."""

    arm: int
    prop: str
    grip: Grip
    onto: Place
    scored: bool = True  # whether it ends a stage
    raised: bool = False  # lifted straight up and put down again, which is then all that counts
