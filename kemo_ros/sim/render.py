"""A ray caster for boxes and cylinders on a table. It needs no display and no GL."""

import math
from dataclasses import dataclass

import cv2
import mujoco
import numba
import numpy as np

_HIDDEN_GROUP = 3  # MuJoCo's convention for collision-only geoms
_NEAR_M = 0.005
_LIGHT = np.array([0.45, 0.3, 0.84])
_f32 = np.float32
Three = tuple[np.float32, np.float32, np.float32]  # stays in registers, unlike an array
# Pixels are drawn a tile at a time, which fills the vector units however narrow a shape is.
_TILE_WIDTH_PX, _TILE_HEIGHT_PX = 16, 4
_TILE_PX = _TILE_WIDTH_PX * _TILE_HEIGHT_PX
# No "nnan" or "ninf": rays parallel to a face rely on infinities. These flags let the loops vectorise.
_OPTIONS = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"nsz", "arcp", "contract", "afn"},
}
_jit = numba.njit(**_OPTIONS, forceinline=True)


@dataclass(frozen=True)
class Poses:
    """Everything that an image depends on, so that it can be drawn later or never."""

    geom_xpos: np.ndarray
    geom_xmat: np.ndarray
    cam_xpos: np.ndarray
    cam_xmat: np.ndarray

    @classmethod
    def of(cls, data: mujoco.MjData) -> "Poses":
        return cls(data.geom_xpos.copy(), data.geom_xmat.copy(), data.cam_xpos.copy(), data.cam_xmat.copy())


class Renderer:
    def __init__(self, model: mujoco.MjModel) -> None:
        shapes = (mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER)
        geoms = np.flatnonzero(np.isin(model.geom_type, shapes) & (model.geom_group != _HIDDEN_GROUP))
        is_box, size = model.geom_type[geoms] == shapes[0], model.geom_size[geoms]
        halves_m = np.where(is_box[:, None], size, size[:, [0, 0, 1]]).astype(_f32)
        colours = (255 * model.geom_rgba[geoms, :3]).astype(_f32)
        self._geoms = (geoms, is_box, halves_m, colours, model.geom_bodyid[geoms])
        self._cameras = {
            model.camera(index).name: (index, math.tan(math.radians(fovy) / 2))
            for index, fovy in enumerate(model.cam_fovy)
        }

    def render(self, poses: Poses, camera: str, width_px: int, height_px: int) -> np.ndarray:
        """One (height, width, 3) uint8 RGB image."""
        return cv2.cvtColor(self.render_with_bodies(poses, camera, width_px, height_px), cv2.COLOR_RGBA2RGB)

    def render_with_bodies(self, poses: Poses, camera: str, width_px: int, height_px: int) -> np.ndarray:
        """(height, width, 4) uint8: RGB, then the number of the body that each pixel shows."""
        index, half_view = self._cameras[camera]
        eye, view, focal_px = poses.cam_xpos[index], poses.cam_xmat[index], 0.5 * height_px / half_view
        packed = _draw(
            width_px, height_px, focal_px, eye, view, poses.geom_xpos, poses.geom_xmat, *self._geoms
        )
        return packed.view(np.uint8).reshape(len(packed), -1, 4)[:height_px, :width_px]


@_jit
def _draw(
    width_px: int,
    height_px: int,
    focal_px: float,
    eye: np.ndarray,
    view: np.ndarray,
    positions: np.ndarray,
    rotations: np.ndarray,
    geoms: np.ndarray,
    is_box: np.ndarray,
    halves: np.ndarray,
    colours: np.ndarray,
    bodies: np.ndarray,
) -> np.ndarray:
    """Four bytes a pixel, padded to whole tiles."""
    rows, columns = -(-height_px // _TILE_HEIGHT_PX), -(-width_px // _TILE_WIDTH_PX)
    depths = np.full((rows, columns, _TILE_PX), np.inf, _f32)
    pixels = np.zeros((rows, columns, _TILE_PX), np.int32)
    # Each pixel's place on the image plane, from the middle of its tile.
    us = ((np.arange(_TILE_PX) % _TILE_WIDTH_PX + 0.5 - _TILE_WIDTH_PX / 2) / focal_px).astype(_f32)
    vs = ((_TILE_HEIGHT_PX / 2 - np.arange(_TILE_PX) // _TILE_WIDTH_PX - 0.5) / focal_px).astype(_f32)
    for index, geom in enumerate(geoms):
        origin, light, turn = _in_frame(positions[geom], rotations[geom], eye, view)
        left, right, bottom, top, farthest = _bounds(origin, turn, halves[index])
        start, half = _three(origin), _three(halves[index])
        across, up, back = _three(turn[:, 0]), _three(turn[:, 1]), _three(turn[:, 2])
        shape = (
            start,
            half,
            across,
            up,
            _three(light),
            _three(colours[index]),
            np.int32(bodies[index] << 24),
        )
        # If a tile's middle ray misses the geom grown by this much, so do all its rays.
        grown = _three(
            halves[index] + _f32(farthest) * (np.abs(us[0] * turn[:, 0]) + np.abs(vs[0] * turn[:, 1]))
        )
        first, last = _tiles(width_px / 2, left * focal_px, right * focal_px, _TILE_WIDTH_PX, columns)
        for row in range(*_tiles(height_px / 2, -top * focal_px, -bottom * focal_px, _TILE_HEIGHT_PX, rows)):
            v = _f32((height_px / 2 - (row + 0.5) * _TILE_HEIGHT_PX) / focal_px)
            for column in range(first, last):
                u = _f32(((column + 0.5) * _TILE_WIDTH_PX - width_px / 2) / focal_px)
                ray = _ray((-back[0], -back[1], -back[2]), u, across, v, up)
                near, far, _ = _box(start, ray, grown, ray)
                if near > far:
                    continue
                # Two copies of the loop, or each pixel would be worked out for both shapes.
                if is_box[index]:
                    _paint(True, shape, ray, us, vs, depths, pixels, row, column)
                else:
                    _paint(False, shape, ray, us, vs, depths, pixels, row, column)
    return _untiled(pixels)


@_jit
def _paint(
    box: bool,
    shape: tuple[Three, Three, Three, Three, Three, Three, np.int32],
    middle: Three,
    us: np.ndarray,
    vs: np.ndarray,
    depths: np.ndarray,
    pixels: np.ndarray,
    row: int,
    column: int,
) -> None:
    start, half, across, up, light, (red, green, blue), body = shape
    for i in range(_TILE_PX):
        ray = _ray(middle, us[i], across, vs[i], up)
        near, far, lit = _box(start, ray, half, light) if box else _cylinder(start, ray, half, light)
        shade = _f32(0.66) + _f32(0.34) * lit
        pixel = np.int32(shade * red) | np.int32(shade * green) << 8 | np.int32(shade * blue) << 16 | body
        depth, before = depths[row, column, i], pixels[row, column, i]
        hit = (near <= far) & (near > _f32(_NEAR_M)) & (near < depth)
        depths[row, column, i], pixels[row, column, i] = near if hit else depth, pixel if hit else before


@_jit
def _box(start: Three, ray: Three, half: Three, light: Three) -> Three:
    """Where a ray enters and leaves, and how squarely the light strikes where it enters."""
    sides = _common(_slab(start[0], ray[0], half[0], light[0]), _slab(start[1], ray[1], half[1], light[1]))
    return _common(_slab(start[2], ray[2], half[2], light[2]), sides)


@_jit
def _cylinder(start: Three, ray: Three, half: Three, light: Three) -> Three:
    (x, y, _), (dx, dy, _) = start, ray
    a, b = dx * dx + dy * dy, x * dx + y * dy
    square = b * b - a * (x * x + y * y - half[0] * half[0])
    root = np.sqrt(abs(square))
    near, far = (-b - root) / a, (-b + root) / a if square > 0 else _f32(-1)
    lit = ((x + near * dx) * light[0] + (y + near * dy) * light[1]) / half[0]
    return _common(_slab(start[2], ray[2], half[2], light[2]), (near, far, lit))


@_jit
def _slab(start: np.float32, ray: np.float32, half: np.float32, light: np.float32) -> Three:
    """The space between two parallel faces."""
    inverse = _f32(1) / ray
    middle, reach = -start * inverse, abs(half * inverse)
    return middle - reach, middle + reach, -light if ray > 0 else light


@_jit
def _common(first: Three, second: Three) -> Three:
    return max(first[0], second[0]), min(first[1], second[1]), first[2] if first[0] > second[0] else second[2]


@_jit
def _ray(base: Three, u: np.float32, across: Three, v: np.float32, up: Three) -> Three:
    return (
        base[0] + u * across[0] + v * up[0],
        base[1] + u * across[1] + v * up[1],
        base[2] + u * across[2] + v * up[2],
    )


@_jit
def _three(values: np.ndarray) -> Three:
    return values[0], values[1], values[2]


@_jit
def _in_frame(
    position: np.ndarray, rotation: np.ndarray, eye: np.ndarray, view: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The eye, the light and the camera's axes, in a geom's frame."""
    parts = np.empty((5, 3), _f32)
    for axis in range(3):
        x, y, z = rotation[axis], rotation[3 + axis], rotation[6 + axis]
        parts[0, axis] = x * (eye[0] - position[0]) + y * (eye[1] - position[1]) + z * (eye[2] - position[2])
        parts[1, axis] = x * _LIGHT[0] + y * _LIGHT[1] + z * _LIGHT[2]
        for out in range(3):
            parts[2 + axis, out] = x * view[out] + y * view[3 + out] + z * view[6 + out]
    return parts[0], parts[1], parts[2:]


@_jit
def _bounds(origin: np.ndarray, turn: np.ndarray, half: np.ndarray) -> tuple[float, ...]:
    """The image-plane rectangle around a geom's box, its edges cut at the near plane; its greatest depth."""
    corners = np.zeros((8, 3))
    for corner in range(8):
        for axis in range(3):
            offset = (half[axis] if corner >> axis & 1 else -half[axis]) - origin[axis]
            for out in range(3):
                corners[corner, out] += turn[axis, out] * offset
    left = bottom = 1e3
    right = top = -1e3
    for corner in range(8):
        x, y, z = corners[corner, 0], corners[corner, 1], -corners[corner, 2]
        if z < _NEAR_M:
            continue
        for flip in (0, 1, 2, 4):
            other = corner ^ flip
            other_z = -corners[other, 2]
            share = (z - _NEAR_M) / (z - other_z) if other_z < _NEAR_M else 0.0
            depth = z + share * (other_z - z)
            u = (x + share * (corners[other, 0] - x)) / depth
            v = (y + share * (corners[other, 1] - y)) / depth
            left, right, bottom, top = min(left, u), max(right, u), min(bottom, v), max(top, v)
    return left, right, bottom, top, -corners[:, 2].min()


@_jit
def _tiles(middle_px: float, from_px: float, to_px: float, tile_px: int, count: int) -> tuple[int, int]:
    first, last = math.floor((middle_px + from_px) / tile_px), math.floor((middle_px + to_px) / tile_px)
    return max(first, 0), min(last + 1, count)


@_jit
def _untiled(tiles: np.ndarray) -> np.ndarray:
    rows, columns = tiles.shape[:2]
    image = np.empty((rows * _TILE_HEIGHT_PX, columns * _TILE_WIDTH_PX), np.int32)
    for y in range(len(image)):
        line, start = image[y], y % _TILE_HEIGHT_PX * _TILE_WIDTH_PX
        for column in range(columns):
            tile = tiles[y // _TILE_HEIGHT_PX, column]
            for x in range(_TILE_WIDTH_PX):
                line[np.uintp(column * _TILE_WIDTH_PX + x)] = tile[np.uintp(start + x)]
    return image
