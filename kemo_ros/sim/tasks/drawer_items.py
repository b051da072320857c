"""Drawer Items Replacement. A shut drawer shows neither whether it was searched nor what it held."""

import itertools
from collections.abc import Sequence

import numpy as np

from kemo_ros.sim import props
from kemo_ros.sim.moves import LEFT, RIGHT, Grip, Move, Place
from kemo_ros.sim.task import Task
from kemo_ros.sim.tasks.box_refill import COLOURS, STOCK_KINDS, STOCK_XML

_DRAWERS = ("left drawer", "middle drawer", "right drawer")
_ARMS = (LEFT, RIGHT, RIGHT)
_PITCH_M, _TRAVEL_M = 0.12, 0.125
_HANDLE = Grip((-0.095, 0.0, 0.042), clearance_m=0.09, slides=True)
_INSIDES = tuple(Place(drawer, 0.045, height_m=0.004) for drawer in _DRAWERS)


def _drawer_xml(lane: int) -> str:
    name, y_m, wood = _DRAWERS[lane], (1 - lane) * _PITCH_M, 'type="box" rgba="0.55 0.36 0.18 1"'
    return f"""
    <body name="shut {name}" pos="0 {y_m} 0"/>
    <body name="open {name}" pos="{-_TRAVEL_M} {y_m} 0"/>
    <body name="{name}" pos="0 {y_m} 0">
      <joint type="slide" axis="-1 0 0" range="0 {_TRAVEL_M}" damping="4" armature="0.1"/>
      <geom type="box" pos="0 0 0.0025" size="0.055 0.055 0.0015" rgba="0.93 0.87 0.72 1" {props.FURNITURE}/>
      <geom {wood} pos="-0.058 0 0.0325" size="0.003 0.058 0.0315" {props.FURNITURE}/>
      <geom {wood} pos="0.055 0 0.011" size="0.002 0.055 0.01" {props.FURNITURE}/>
      <geom {wood} pos="0 0.055 0.011" size="0.055 0.002 0.01" {props.FURNITURE}/>
      <geom {wood} pos="0 -0.055 0.011" size="0.055 0.002 0.01" {props.FURNITURE}/>
      <geom {wood} pos="-0.085 0 0.015" size="0.026 0.016 0.005" mass="0" {props.PAINT}/>
      {props.knob(_HANDLE, props.FURNITURE)}
    </body>"""


# The drawers slide into a solid that is only drawn. Its lid keeps things out.
_CHEST_XML = f"""
    <geom type="box" pos="0.003 0 0.034" size="0.059 0.184 0.034" rgba="0.33 0.2 0.1 1" {props.PAINT}/>
    <geom type="box" pos="0.003 0 0.066" size="0.059 0.184 0.002" group="3" {props.FURNITURE}/>"""


class DrawerItems(Task):
    instruction = "search and empty the drawers from left to right, then restock each as it was, red first"
    stages = ("remove the first piece", "remove the second piece", "restock red", "restock blue")
    time_limit_s = 160.0
    props_xml = STOCK_XML + props.fixture("chest", _CHEST_XML + "".join(map(_drawer_xml, range(3))))
    prop_kinds = (*STOCK_KINDS, _DRAWERS, ("chest",))
    recall_move = 8
    choices = _INSIDES
    facts = tuple(itertools.product(STOCK_KINDS[0] + STOCK_KINDS[1], _INSIDES))

    def arrange(self, rng: np.random.Generator, hidden: np.random.Generator) -> Sequence[Move]:
        self.scatter(rng, "chest", 0.39, 0.0, 0.015)
        lanes = dict(zip(COLOURS, hidden.permutation(3).tolist(), strict=False))
        removals: list[list[Move]] = [[], [], []]
        restocking = []
        for colour, (arm, _) in COLOURS.items():
            lane, side = lanes[colour], 1 if arm == LEFT else -1
            self.scatter(rng, f"{colour} shelf", 0.295, side * 0.27, 0.012)
            self.scatter(rng, f"{colour} tray", 0.185, side * 0.27, 0.012)
            self.stand(rng, f"old {colour} piece", _INSIDES[lane])
            self.stand(rng, f"new {colour} piece", Place(f"{colour} shelf"))
            removals[lane] = [
                Move(arm, f"old {colour} piece", props.PIECE_GRIP, Place(f"{colour} tray", 0.04))
            ]
            refill = Move(arm, f"new {colour} piece", props.PIECE_GRIP, _INSIDES[lane], scored=False)
            restocking += [_slide(lane, "open"), refill, _slide(lane, "shut", scored=True)]
        search = []
        for lane, drawer in enumerate(_DRAWERS):
            self.expect(drawer, _slide(lane, "shut").onto)
            search += [_slide(lane, "open"), *removals[lane], _slide(lane, "shut")]
        return search + restocking


def _slide(lane: int, state: str, scored: bool = False) -> Move:
    # The expert aims a little beyond the stop.
    place = Place(f"{state} {_DRAWERS[lane]}", 0.02, aim_m=(0.002 if state == "shut" else -0.002, 0.0))
    return Move(_ARMS[lane], _DRAWERS[lane], _HANDLE, place, scored)


TASK = DrawerItems
