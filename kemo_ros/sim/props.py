"""MJCF for the things on the table. Each body's origin is the centre of its underside."""

import math

COVER_RADIUS_M = 0.044
COVER_GRIP_HEIGHT_M = 0.066
COVER_GRIP_OPENING = 0.18  # squeezes the knob
_COVER_HEIGHT_M = 0.044
_WALL_M = 0.002
_WALLS = 8
# Blocks collide with a cover's walls; everything else with its solid outline, which needs few contacts.
_BLOCK = 'contype="4" conaffinity="2"'
_WALL = 'contype="2" conaffinity="0" group="3" mass="0"'


def block(name: str, rgb: str) -> str:
    return f"""
    <body name="{name}"><freejoint/>
      <geom type="box" pos="0 0 0.014" size="0.014 0.014 0.014" rgba="{rgb} 1" mass="0.02" {_BLOCK}/>
    </body>"""


def cover(name: str) -> str:
    """An upturned cup with a knob."""
    half_m, radius_m = _COVER_HEIGHT_M / 2, COVER_RADIUS_M - _WALL_M
    walls = "".join(
        f'<geom type="box" pos="{radius_m * math.cos(angle)} {radius_m * math.sin(angle)} {half_m}" '
        f'euler="0 0 {angle}" size="{_WALL_M} {radius_m * math.tan(math.pi / _WALLS)} {half_m}" {_WALL}/>'
        for angle in (2 * math.pi * wall / _WALLS for wall in range(_WALLS))
    )
    return f"""
    <body name="{name}"><freejoint/>{walls}
      <geom type="cylinder" pos="0 0 {half_m}" size="{COVER_RADIUS_M} {half_m}" rgba="0.98 0.8 0.25 1"
            mass="0.05"/>
      <geom type="cylinder" pos="0 0 0.062" size="0.014 0.018" rgba="0.55 0.25 0.6 1" mass="0.01"/>
    </body>"""


def coaster(name: str) -> str:
    """A mark on the table."""
    return f"""
    <body name="{name}" mocap="true">
      <geom type="cylinder" size="0.055 0.0005" rgba="0.95 0.95 0.95 1" contype="0" conaffinity="0"/>
    </body>"""
