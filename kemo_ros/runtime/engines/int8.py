"""Rewrites an OpenVINO graph's linear layers to 8 bits, fitted to real images.

Rounding with one scale a tensor ruins a vision transformer, whose channels differ in range a hundredfold. So
each input channel gets its own range, which is folded into the weights (as in SmoothQuant); each weight's
rounding error is passed on to those not yet rounded (as in GPTQ); and the layers that matter most are left.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from kemo_ros.runtime.engines.accuracy import cosines
from kemo_ros.runtime.engines.interface import TOKENS
from kemo_ros.runtime.engines.open_vino import CORE, ops, ov, settings

SAFE_WEIGHT_LIMIT = 63  # without VNNI, pairs of products are summed in 16 bits
_LEVELS = 255
_HEADROOM = 1.3  # over the range seen, for the images not seen
_SMOOTHING = 0.75  # 1 serves the activations alone, 0 the weights
_BUDGET = 0.002  # of token cosine, for all the layers' rounded inputs together
_DAMPING = 0.05  # of the mean variance, since a few frames give only a rough covariance
_MAX_ROWS = 4096  # tokens kept per layer


@dataclass(frozen=True)
class _Layer:
    """The products that share one input, such as a query, key and value."""

    products: list[Any]

    @property
    def source(self) -> Any:
        return self.products[0].input_value(0)

    def weights(self) -> list[np.ndarray]:
        """Each (inputs, outputs)."""
        arrays = [(node.input_value(1).get_node().data, node.get_attributes()) for node in self.products]
        return [array.T if attributes["transpose_b"] else array for array, attributes in arrays]


@dataclass(frozen=True)
class _Grid:
    """Per channel, the values that 0 to 255 stand for."""

    low: np.ndarray
    step: np.ndarray

    def levels(self, values: np.ndarray) -> np.ndarray:
        return np.clip(np.rint((values - self.low) / self.step), 0, _LEVELS)


@dataclass(frozen=True)
class Rounded:
    """A layer in 8 bits: its result is `grid.levels(input) @ whole * scales + offsets`."""

    layer: _Layer
    grid: _Grid
    whole: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray

    @property
    def parts(self) -> list[slice]:
        """Each product's columns."""
        ends = np.cumsum([0, *(part.shape[1] for part in self.layer.weights())]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    @property
    def columns(self) -> dict[str, slice]:
        """The same, by the name of each product's result."""
        pairs = zip(self.layer.products, self.parts, strict=True)
        return {name: own for node, own in pairs for name in node.output(0).names}


def fit(graph: Any, frames: np.ndarray, limit: int) -> list[Rounded]:
    """`graph` has fixed shapes and folded constants. No weight exceeds `limit`."""
    layers = _layers(graph)
    # Mirrored and recoloured, they wake channels that this scene leaves quiet and the next may not.
    seen = _observe(graph, np.concatenate([frames, frames[::2, :, ::-1, ::-1, ::-1]]))
    grids = [_fit_grid(layer, *facts[1:]) for layer, facts in zip(layers, seen, strict=True)]
    harm = _harm(graph, grids, frames)
    # The most work saved for the least harm first.
    order = np.argsort(harm / [sum(part.size for part in layer.weights()) for layer in layers])
    chosen = tqdm(order[np.cumsum(harm[order]) <= _BUDGET], "rounding", leave=False, disable=None)
    return [_rounded(layers[at], grids[at], seen[at][0].astype(np.float32), limit) for at in chosen]


def quantise(graph: Any, frames: np.ndarray) -> None:
    """Changes `graph` in place."""
    for rounded in fit(graph, frames, 127 if has_vnni() else SAFE_WEIGHT_LIMIT):
        _replace(rounded)
    graph.validate_nodes_and_infer_types()


def _layers(graph: Any) -> list[_Layer]:
    groups: dict[tuple[str, int], list[Any]] = {}
    for node in graph.get_ordered_ops():
        if node.get_type_name() == "MatMul" and not node.get_attributes()["transpose_a"]:
            source, weights = node.input_values()
            if weights.get_node().get_type_name() == "Constant" and len(weights.shape) == 2:
                groups.setdefault((source.get_node().get_name(), source.get_index()), []).append(node)
    return [_Layer(products) for products in groups.values()]


def _request(graph: Any) -> Any:
    return CORE.compile_model(graph, "CPU", settings("f32", 0)).create_infer_request()


def _observe(graph: Any, frames: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Per layer: some of its inputs, and each channel's least and greatest over all of them."""
    probe = graph.clone()
    sources = [layer.source for layer in _layers(probe)]
    request = _request(ov.Model(sources, probe.get_parameters()))
    rng = np.random.default_rng(0)
    seen: list[list[tuple[np.ndarray, ...]]] = [[] for _ in sources]
    for frame in tqdm(frames, "calibrating", leave=False, disable=None):
        request.infer([frame], share_outputs=True)
        for facts, tensor in zip(seen, request.output_tensors, strict=True):
            rows = tensor.data.reshape(-1, tensor.shape[-1])
            kept = rows[rng.permutation(len(rows))[: _MAX_ROWS // len(frames)]]
            facts.append((kept.astype(np.float16), rows.min(0)[None], rows.max(0)[None]))
    joined = (map(np.concatenate, zip(*seen.pop(0), strict=True)) for _ in sources)
    return [(rows, lows.min(0), highs.max(0)) for rows, lows, highs in joined]


def _fit_grid(layer: _Layer, low: np.ndarray, high: np.ndarray) -> _Grid:
    span = (high - low) * _HEADROOM
    # A channel that was quiet on these images may not be on the next.
    span = np.maximum(span, max(np.median(span) / 2, 1e-6))
    strength = np.sqrt(np.square(np.hstack(layer.weights())).mean(1)) + 1e-8
    shape = span**_SMOOTHING / strength ** (1 - _SMOOTHING)
    step = shape * (span / shape).max() / _LEVELS
    # The spare levels go to each side of zero in proportion, and zero stays exact.
    below, above = np.maximum(-low, 0) + 1e-9, np.maximum(high, 0) + 1e-9
    one_sided = (low > 0) | (high < 0)
    start = np.where(one_sided, (low + high - step * _LEVELS) / 2, -step * _LEVELS * below / (below + above))
    return _Grid((np.rint(start / step) * step).astype(np.float32), step.astype(np.float32))


def _harm(graph: Any, grids: list[_Grid], frames: np.ndarray) -> np.ndarray:
    """The token cosine that is lost by rounding each layer's input alone."""
    probe = graph.clone()
    switches = ops.parameter([len(grids)], np.float32)
    for index, (layer, grid) in enumerate(zip(_layers(probe), grids, strict=True)):
        source = layer.source
        rounded = ops.multiply(ops.round(ops.divide(source, grid.step), "half_to_even"), grid.step)
        switch = ops.gather(switches, np.int64(index), np.int64(0))
        mixed = ops.add(source, ops.multiply(ops.subtract(rounded, source), switch))
        for node in layer.products:
            node.input(0).replace_source_output(mixed.output(0))
    probe.add_parameters([switches])
    request, images = _request(probe), frames[len(frames) // 2]

    def tokens(on: np.ndarray) -> np.ndarray:
        return request.infer([images, on])[TOKENS]

    exact = tokens(np.zeros(len(grids), np.float32))
    trials = tqdm(np.eye(len(grids), dtype=np.float32), "weighing layers", leave=False, disable=None)
    return np.array([1 - cosines(tokens(on), exact).mean() for on in trials])


def has_vnni() -> bool:
    """Whether a sum that would overflow without it comes out right."""
    source, size = ops.parameter([1, 64, 64], np.float32), 64
    grid = _Grid(np.zeros(size, np.float32), np.ones(size, np.float32))
    total = _product(_to_levels(source.output(0), grid), np.full((size, size), 127), np.ones(size))
    (result,) = (
        _request(ov.Model(total, [source])).infer([np.full((1, 64, 64), _LEVELS, np.float32)]).values()
    )
    return result.min() == size * 127 * _LEVELS


def _to_levels(source: Any, grid: _Grid) -> Any:
    shape = [1] * (len(source.shape) - 1) + [-1]
    bounds = (grid.low, grid.low + _LEVELS * grid.step, 0, _LEVELS)
    return ops.fake_quantize(source, *(np.reshape(b, shape).astype(np.float32) for b in bounds), _LEVELS + 1)


def _product(levels: Any, whole: np.ndarray, scales: np.ndarray) -> Any:
    """In the form that OpenVINO turns into one integer kernel."""
    weights = ops.convert(ops.constant(np.ascontiguousarray(whole.T, np.int8)), "f32")
    return ops.matmul(levels, ops.multiply(weights, scales[:, None].astype(np.float32)), False, True)


def _rounded(layer: _Layer, grid: _Grid, rows: np.ndarray, limit: int) -> Rounded:
    weights, levels = np.hstack(layer.weights()), grid.levels(rows)
    folded = weights * grid.step[:, None]
    scales = np.maximum(np.abs(folded).max(0), 1e-12) / limit
    whole = _round(folded / scales, np.cov(levels, rowvar=False, dtype=np.float32), limit)
    offsets = rows.mean(0, np.float64) @ weights - levels.mean(0, np.float64) @ whole * scales
    return Rounded(layer, grid, whole.astype(np.int8), scales, offsets)


def _replace(rounded: Rounded) -> None:
    source = _to_levels(rounded.layer.source, rounded.grid)
    for node, own in zip(rounded.layer.products, rounded.parts, strict=True):
        last, bias = _with_bias(node)
        bias = (bias + rounded.offsets[own]).astype(np.float32).reshape([1] * (len(node.shape) - 1) + [-1])
        product = _product(source, rounded.whole[:, own], rounded.scales[own])
        last.output(0).replace(ops.add(product, bias).output(0))


def _with_bias(product: Any) -> tuple[Any, np.ndarray]:
    """The node that ends a linear layer, and its bias. The kernel takes in only one addition."""
    users = [port.get_node() for port in product.output(0).get_target_inputs()]
    if len(users) == 1 and users[0].get_type_name() == "Add":
        for other in (value.get_node() for value in users[0].input_values()):
            if other.get_type_name() == "Constant" and other.data.shape[-1:] == (other.data.size,):
                return users[0], other.data.ravel()
    return product, np.zeros(1)


def _round(weights: np.ndarray, covariance: np.ndarray, limit: int, block: int = 64) -> np.ndarray:
    """Row by row, the liveliest input first, with later rows making up for the errors of earlier ones."""
    variances = np.diag(covariance)
    order = np.argsort(-variances)
    damped = covariance[np.ix_(order, order)]
    damped[np.diag_indices_from(damped)] += _DAMPING * variances.mean() + 1e-6
    upper = np.linalg.cholesky(np.linalg.inv(damped), upper=True)
    left, whole = weights[order].astype(np.float32), np.empty(weights.shape, np.float32)
    for first in range(0, len(order), block):
        errors = np.empty_like(left[first : first + block])
        for done, row in enumerate(range(first, first + len(errors))):
            wanted = left[row] - upper[first:row, row] @ errors[:done]
            whole[order[row]] = np.clip(np.rint(wanted), -limit, limit)
            errors[done] = (wanted - whole[order[row]]) / upper[row, row]
        left[first + block :] -= upper[first : first + block, first + block :].T @ errors
    return whole
