"""MJCF for the things on the table. Each body's origin is the centre of its underside."""

import math

from kemo_ros.sim.moves import Grip

RED, GREEN, BLUE, ORANGE = "0.9 0.15 0.15", "0.15 0.7 0.25", "0.15 0.35 0.95", "1 0.55 0.1"
WHITE, GREY, YELLOW = "0.95 0.95 0.95", "0.4 0.45 0.5", "0.98 0.8 0.25"

COVER_GRIP = Grip((0.0, 0.0, 0.066))
PIECE_GRIP = Grip((0.0, 0.0, 0.042), clearance_m=0.09)
_COVER_RADIUS_M = 0.044
_COVER_HEIGHT_M = 0.044
_WALL_M = 0.002
# Blocks collide with a cover's walls; everything else with its solid outline, which needs few contacts.
_BLOCK = 'contype="4" conaffinity="2"'
_COVER_WALL = 'contype="2" conaffinity="0" group="3" mass="0"'
FURNITURE = 'contype="0"'  # collides with arms and props, but not with other furniture
PAINT = 'contype="0" conaffinity="0"'


def block(name: str, rgb: str) -> str:
    return f"""
    <body name="{name}"><freejoint/>
      <geom type="box" pos="0 0 0.014" size="0.014 0.014 0.014" rgba="{rgb} 1" mass="0.02" {_BLOCK}/>
    </body>"""


def cover(name: str) -> str:
    """An upturned cup with a knob."""
    half_m = _COVER_HEIGHT_M / 2
    return f"""
    <body name="{name}"><freejoint/>{_walls(8, _COVER_RADIUS_M - _WALL_M, _COVER_HEIGHT_M, _COVER_WALL)}
      <geom type="cylinder" pos="0 0 {half_m}" size="{_COVER_RADIUS_M} {half_m}" rgba="{YELLOW} 1"
            mass="0.05"/>
      {knob(COVER_GRIP)}
    </body>"""


def piece(name: str, rgb: str) -> str:
    """A coloured disc with a knob, low enough to carry another over it."""
    return f"""
    <body name="{name}"><freejoint/>
      <geom type="cylinder" pos="0 0 0.01" size="0.027 0.01" rgba="{rgb} 1" mass="0.05"/>
      {knob(PIECE_GRIP)}
    </body>"""


def knob(grip: Grip, contacts: str = "") -> str:
    """Every knob is the same, so that one grasp serves every task."""
    x_m, y_m, z_m = grip.offset_m
    return f"""<geom type="cylinder" pos="{x_m} {y_m} {z_m - 0.004:.3f}" size="0.014 0.018"
                     rgba="0.55 0.25 0.6 1" mass="0.01" {contacts}/>"""


def disc(name: str, radius_m: float = 0.055, rgb: str = WHITE) -> str:
    """A round mark on the table: a coaster or a plate."""
    return fixture(name, f'<geom type="cylinder" size="{radius_m} 0.0005" rgba="{rgb} 1" {PAINT}/>')


def mat(name: str, rgb: str = GREY, half_m: float = 0.045) -> str:
    """A square mark on the table."""
    return fixture(name, f'<geom type="box" size="{half_m} {half_m} 0.0005" rgba="{rgb} 1" {PAINT}/>')


def box(name: str) -> str:
    floor = f'<geom type="box" size="0.05 0.05 0.0005" rgba="0.93 0.87 0.72 1" {PAINT}/>'
    return fixture(name, floor + _walls(4, 0.051, 0.018, f'rgba="0.4 0.25 0.12 1" {FURNITURE}'))


def cup(name: str) -> str:
    floor = f'<geom type="cylinder" size="0.051 0.0005" rgba="{WHITE} 1" {PAINT}/>'
    return fixture(name, floor + _walls(8, 0.051, 0.018, f'rgba="0.2 0.7 0.75 1" {FURNITURE}'))


def fixture(name: str, inside: str = "") -> str:
    """A body that stays where it is put. With nothing inside, it is an invisible landmark."""
    return f'<body name="{name}" mocap="true">{inside}</body>'


def _walls(count: int, radius_m: float, height_m: float, attributes: str) -> str:
    half_m = height_m / 2
    return "".join(
        f'<geom type="box" pos="{radius_m * math.cos(angle)} {radius_m * math.sin(angle)} {half_m}" '
        f'euler="0 0 {angle}" size="{_WALL_M} {radius_m * math.tan(math.pi / count)} {half_m}" {attributes}/>'
        for angle in (2 * math.pi * wall / count for wall in range(count))
    )
