"""A ray caster for boxes and cylinders on a table. It needs no display and no GL."""

from dataclasses import dataclass

import mujoco
import numba
import numpy as np

_HIDDEN_GROUP = 3  # MuJoCo's convention for collision-only geoms
_NEAR_M = 0.005
_LIGHT = np.array([0.45, 0.3, 0.84])
_f32 = np.float32
# No "nnan" or "ninf": rays parallel to a face rely on infinities. These flags let the loops vectorise.
_jit = numba.njit(cache=True, error_model="numpy", fastmath={"nsz", "arcp", "contract", "afn"})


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
        self._model = model
        shapes = (mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER)
        self._geoms = np.flatnonzero(np.isin(model.geom_type, shapes) & (model.geom_group != _HIDDEN_GROUP))
        self._is_box = model.geom_type[self._geoms] == shapes[0]
        size = model.geom_size[self._geoms]
        self._half_m = np.where(self._is_box[:, None], size, size[:, [0, 0, 1]])

    def render(self, poses: Poses, camera: str, width_px: int, height_px: int) -> np.ndarray:
        """One (height, width, 3) uint8 RGB image."""
        index = self._model.camera(camera).id
        eye, view = poses.cam_xpos[index], poses.cam_xmat[index].reshape(3, 3)
        to_local = poses.geom_xmat[self._geoms].reshape(-1, 3, 3).transpose(0, 2, 1)
        origins = (to_local @ (eye - poses.geom_xpos[self._geoms])[:, :, None])[:, :, 0]
        focal_px = 0.5 * height_px / np.tan(np.radians(self._model.cam_fovy[index]) / 2)
        colours = 255 * self._model.geom_rgba[self._geoms, :3]
        geoms = (origins, to_local @ view, to_local @ _LIGHT, self._half_m, colours)
        image = np.empty((height_px, width_px, 3), np.uint8)
        _draw(image, focal_px, self._is_box, *(np.ascontiguousarray(part, _f32) for part in geoms))
        return image


@_jit
def _bounds(origin: np.ndarray, turn: np.ndarray, half: np.ndarray) -> tuple[float, float, float, float]:
    """The image-plane rectangle around a geom's box, its edges cut at the near plane."""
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
    return left, right, bottom, top


@_jit
def _draw(
    image: np.ndarray,
    focal_px: float,
    is_box: np.ndarray,
    origins: np.ndarray,
    turns: np.ndarray,
    lights: np.ndarray,
    halves: np.ndarray,
    colours: np.ndarray,
) -> None:
    """Per geom: the eye, the camera's axes and the light in the geom's frame, half sizes and colour."""
    height, width = image.shape[:2]
    us = ((np.arange(width) + 0.5 - width / 2) / focal_px).astype(_f32)
    depths = np.full((height, width), np.inf, _f32)
    shades = np.zeros((height, width), _f32)
    owners = np.zeros((height, width), np.int32)
    for geom in range(len(is_box)):
        left, right, bottom, top = _bounds(origins[geom], turns[geom], halves[geom])
        first, last = (
            max(int(width / 2 + left * focal_px), 0),
            min(int(width / 2 + right * focal_px) + 1, width),
        )
        if first >= last:
            continue
        box, turn = is_box[geom], turns[geom]
        ox, oy, oz = origins[geom]
        hx, hy, hz = halves[geom]
        lx, ly, lz = lights[geom]
        ux, uy, uz = turn[0, 0], turn[1, 0], turn[2, 0]
        rows = max(int(height / 2 - top * focal_px), 0), min(int(height / 2 - bottom * focal_px) + 1, height)
        for row in range(*rows):
            v = _f32((height / 2 - row - 0.5) / focal_px)
            vx, vy, vz = v * turn[0, 1] - turn[0, 2], v * turn[1, 1] - turn[1, 2], v * turn[2, 1] - turn[2, 2]
            u_row, depth = us[first:last], depths[row, first:last]
            shade, owner = shades[row, first:last], owners[row, first:last]
            for i in range(last - first):
                dx, dy, dz = vx + u_row[i] * ux, vy + u_row[i] * uy, vz + u_row[i] * uz
                if box:
                    near_x, far_x = _slab(ox, dx, hx)
                    near_y, far_y = _slab(oy, dy, hy)
                    lit_x, lit_y = (-lx if dx > 0 else lx), (-ly if dy > 0 else ly)
                    near, far, lit = (
                        max(near_x, near_y),
                        min(far_x, far_y),
                        lit_x if near_x > near_y else lit_y,
                    )
                else:
                    a, b = dx * dx + dy * dy, ox * dx + oy * dy
                    square = b * b - a * (ox * ox + oy * oy - hx * hx)
                    root = np.sqrt(abs(square))
                    near, far = (-b - root) / a, (-b + root) / a if square > 0 else _f32(-1)
                    lit = ((ox + near * dx) * lx + (oy + near * dy) * ly) / hx
                near_z, far_z = _slab(oz, dz, hz)
                lit = (-lz if dz > 0 else lz) if near_z > near else lit
                near, far = max(near, near_z), min(far, far_z)
                hit = (near <= far) & (near > _f32(_NEAR_M)) & (near < depth[i])
                depth[i] = near if hit else depth[i]
                shade[i] = _f32(0.66) + _f32(0.34) * lit if hit else shade[i]
                owner[i] = np.int32(geom) if hit else owner[i]
    for row in range(height):
        for column in range(width):
            for channel in range(3):
                image[row, column, channel] = shades[row, column] * colours[owners[row, column], channel]


@_jit
def _slab(origin: np.float32, direction: np.float32, half: np.float32) -> tuple[np.float32, np.float32]:
    """Where a ray enters and leaves the space between two parallel faces."""
    inverse = _f32(1) / direction
    middle, reach = -origin * inverse, abs(half * inverse)
    return middle - reach, middle + reach
