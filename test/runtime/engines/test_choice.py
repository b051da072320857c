"""Engines here are made up: each takes the time and makes the error that it is told to."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from kemo_ros.errors import KemoError
from kemo_ros.files import cache_dir
from kemo_ros.runtime.engine import Engine
from kemo_ros.runtime.engines import accuracy
from kemo_ros.runtime.engines.catalogue import Kind
from kemo_ros.runtime.engines.interface import Backend, Model, Runner
from kemo_ros.runtime.torch_encoder import same_actions

SAMPLES = np.random.default_rng(0).integers(0, 256, (6, 1, 8, 8, 3), np.uint8)
MODEL = Model("made-up", "1", None, samples=SAMPLES)


class World:
    """`engines` gives (ms, noise) by precision by name. A noise of None fails to start."""

    def __init__(self):
        self.engines = {"onnxruntime-cpu": {"fp32": (100, 0)}}
        self.now_s, self.builds, self.starts = 0.0, [], []


class Timed(Runner):
    def __init__(self, world, ms, noise):
        self._world, self._ms, self._noise = world, ms, noise
        self.inputs = {"images": np.zeros(SAMPLES.shape[1:], np.uint8)}
        self.outputs = {"tokens": np.zeros((1, 2, 96), np.float32)}

    def execute(self):
        self._world.now_s += self._ms / 1000
        tokens = (self.inputs["images"] / 74 - 1.7).reshape(1, 2, 96)
        self.outputs["tokens"][...] = tokens + self._noise * np.random.default_rng(1).standard_normal(96)


class MadeUp(Backend):
    version = "1"

    def __init__(self, world, name):
        self._world, self._name = world, name

    def precisions(self):
        return tuple(self._world.engines[self._name])

    def build(self, model, precision, out):
        self._world.builds.append(f"{self._name}:{precision}")

    def start(self, model, precision, built, threads):
        self._world.starts.append(self._name)
        ms, noise = self._world.engines[self._name][precision]
        if noise is None:
            raise RuntimeError("out of memory")
        return Timed(self._world, ms, noise)


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(Kind, "obstacle", lambda kind, model: "" if kind.name in world.engines else "absent")
    monkeypatch.setattr(Kind, "load", lambda kind: MadeUp(world, kind.name))
    clock = SimpleNamespace(perf_counter=lambda: world.now_s, process_time=lambda: world.now_s)
    monkeypatch.setattr(accuracy, "time", clock)
    return world


def chosen(model=MODEL, name="auto"):
    engine = Engine(model, name)
    return f"{engine.name}:{engine.precision}"


def test_auto_takes_the_fastest_that_is_accurate_and_then_starts_only_that(world, caplog):
    caplog.set_level(logging.INFO)
    world.engines |= {
        "tensorrt": {"fp16": (1, 0.5), "bf16": (2, np.nan), "fp32": (60, 0)},
        "onnxruntime-cuda": {"fp16": (1, None), "fp32": (1, None)},
        "openvino": {"int8": (30, 0.05), "fp32": (90, 0)},
    }
    assert chosen() == "openvino:int8"
    for phrase in ("below 0.99", "overflows", "out of memory", "openvino:int8 takes 30.0 ms"):
        assert phrase in caplog.text
    assert [path.name[:13] for path in cache_dir().glob("engines/*/*/")] == ["openvino-int8"]
    world.starts.clear()
    assert chosen() == "openvino:int8"
    assert world.starts == ["openvino"]


def test_reduced_precision_needs_real_images_and_consent(world):
    world.engines["openvino"] = {"int8": (30, 0), "fp32": (80, 0)}
    assert chosen(replace(MODEL, samples=None)) == chosen(name="auto:fp32") == "openvino:fp32"
    assert chosen(replace(MODEL, samples=SAMPLES[:2])) == "openvino:fp32"
    assert chosen(replace(MODEL, samples=SAMPLES * 0)) == "openvino:fp32"


def test_good_tokens_are_not_enough_if_the_actions_move(world):
    world.engines["openvino"] = {"int8": (30, 0.05), "bf16": (50, 0.001), "fp32": (80, 0)}
    calm, touchy = (same_actions(lambda tokens, k=k: tokens[0, 0] * k, str(k)) for k in (0.1, 10))
    assert chosen(replace(MODEL, effect=calm)) == "openvino:int8"
    assert chosen(replace(MODEL, effect=touchy)) == "openvino:bf16"
    with pytest.raises(KemoError, match="moves actions by"):
        chosen(replace(MODEL, effect=touchy), "openvino:int8")
    assert chosen(replace(MODEL, effect=calm)) == "openvino:int8"


def test_new_images_are_checked_but_not_built_for(world):
    world.engines["openvino"] = {"int8": (30, 0.05), "fp32": (80, 0)}
    assert chosen() == chosen(replace(MODEL, samples=255 - SAMPLES)) == "openvino:int8"
    assert world.builds == ["openvino:int8"]
    faint = SAMPLES // 10 + 113  # the noise drowns these
    assert chosen(replace(MODEL, samples=faint)) == "openvino:fp32"


def test_a_slight_gain_is_not_worth_another_library(world):
    world.engines["openvino"] = {"fp32": (95, 0)}
    assert chosen() == "onnxruntime-cpu:fp32"


def test_a_reduced_precision_that_gains_nothing_is_passed_over(world):
    world.engines["openvino"] = {"int8": (130, 0), "fp32": (80, 0)}
    assert chosen() == chosen(name="openvino") == "openvino:fp32"


def test_the_cpu_is_not_built_for_once_a_gpu_is_out_of_its_reach(world):
    world.engines |= {"tensorrt": {"fp16": (3, 0)}, "openvino": {"int8": (30, 0)}}
    assert chosen() == "tensorrt:fp16"
    assert world.builds == ["tensorrt:fp16"]


def test_a_remembered_engine_is_never_swapped_for_a_slower(world):
    world.engines["tensorrt"] = {"fp16": (3, 0), "fp32": (20, 0)}
    assert chosen() == "tensorrt:fp16"
    world.engines["tensorrt"] = {"fp16": (3, None), "fp32": (20, 0)}
    for _ in range(2):
        with pytest.raises(KemoError, match="tensorrt cannot start: out of memory"):
            chosen()
    world.engines["tensorrt"]["fp16"] = (3, 0)
    assert chosen() == "tensorrt:fp16"


def test_an_unused_gpu_is_reported_at_every_start(world, caplog):
    world.engines["tensorrt"] = {"fp32": (3, None)}
    assert chosen() == chosen() == "onnxruntime-cpu:fp32"
    warnings = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert ["runs on the CPU" in line and "out of memory" in line for line in warnings] == [True, True]


def test_nodes_that_start_together_build_once(world):
    world.engines["openvino"] = {"int8": (30, 0)}
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(chosen, [MODEL] * 4)) == {"openvino:int8"}
    assert world.builds == ["openvino:int8"]


@pytest.mark.parametrize("content", ["", "{}", json.dumps({"engine": "openvino", "built": ".."})])
def test_a_damaged_record_is_made_again(world, content):
    world.engines["openvino"] = {"int8": (30, 0)}
    chosen()
    (record,) = cache_dir().rglob("choice-*.json")
    record.write_text(content)
    assert chosen() == "openvino:int8"
    assert json.loads(record.read_text())["ms"] == pytest.approx(30)


def test_what_a_killed_build_left_is_cleared(world):
    world.engines["openvino"] = {"int8": (30, 0)}
    chosen()
    (built,) = cache_dir().glob("engines/*/*/")
    abandoned = built.rename(built.with_name(f".{built.name}.draft"))
    next(cache_dir().rglob("choice-*.json")).unlink()
    assert chosen() == "openvino:int8"
    assert not abandoned.exists()
