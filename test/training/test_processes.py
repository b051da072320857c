"""Two processes against one. They are started once, and end by being killed."""

import json
import shutil
import signal

import numpy as np
import pytest
import torch
from fakes.demonstrations import pick_and_place, write_dataset
from fakes.tiny_run import SCHEDULE, fit, launch, result
from fakes.tiny_training import kemo
from safetensors.torch import load_file

from kemo_ros.errors import KemoError
from kemo_ros.runtime.bundle import MANIFEST, Bundle
from kemo_ros.training import compact, optimise

CASES = {
    "ddp": {},
    "ddp-accumulated": {"micro_batch_size": 4},
    "ddp-dropout": {"extra": "dropout", "micro_batch_size": 3},
    "ddp-norm": {"extra": "norm"},
    "fsdp": {"fsdp": True},
    "fsdp-dropout": {"fsdp": True, "extra": "dropout", "micro_batch_size": 3},
    "fsdp-norm": {"fsdp": True, "extra": "norm"},
}
CONFIG = """
format_version: 1
sample_every_s: 1
held_out_share: 0.5
schedule: {steps: 3, batch_size: 8, precision: float32}
encoder_schedule: {steps: 1, batch_size: 2, precision: float32}
"""


def film(episode, frame):
    return np.random.default_rng([episode, frame // 100]).integers(255, size=(8, 8, 3), dtype=np.uint8)


def one_process(folder, fsdp=False, **settings):
    return fit(folder / "alone", **settings)


def assert_same(actual, expected, tolerance=2e-5):
    torch.testing.assert_close({name: actual[name] for name in expected}, expected, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    (folder / "config.yaml").write_text(CONFIG)
    write_dataset(folder / "demos", [pick_and_place(seed) for seed in range(2)], images=film)
    train = ["train", folder / "demos", "--config", folder / "config.yaml", "--out", folder / "model"]
    # A run of one process, stopped for two to take up.
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(optimise, "_CHECKPOINT_EVERY_S", -1.0)
        patch.setattr(optimise, "_MAX_SHARE_SAVING", -1.0)
        countdown = iter(range(4, -1, -1))
        fit(folder / "taken-up", watch=lambda _: 1 / next(countdown))
    jobs = [
        *({"name": name, **case} for name, case in CASES.items()),
        {"name": "taken-up", "fsdp": True},
        {"name": "train", "kemo": train},
        {"name": "killed", "fsdp": True, "kill_in_step": 7},
    ]
    assert launch(folder, jobs) == [-signal.SIGKILL] * 2
    return folder


@pytest.mark.parametrize("name", CASES)
def test_two_processes_give_the_result_of_one(run, tmp_path, name):
    expected = one_process(tmp_path, **CASES[name])
    for rank in range(2):
        assert_same(result(run, name, rank), expected)


def test_fsdp_keeps_a_share_of_a_layer_until_it_runs(run):
    assert [int(result(run, "fsdp", rank)["held"]) for rank in range(2)] == [4 * 7, 3 * 7]
    assert result(run, "ddp")["held"] == 7 * 7


def test_two_processes_resume_the_checkpoint_of_one(run, tmp_path):
    assert result(run, "taken-up")["passes"] == SCHEDULE.steps - 4
    assert_same(result(run, "taken-up"), one_process(tmp_path))


def test_one_process_resumes_two_that_were_killed(run, tmp_path):
    passes = []
    resumed = fit(shutil.copy(run / "killed", tmp_path), watch=lambda model: passes.append(model.training))
    assert sum(passes) == SCHEDULE.steps - 7
    assert_same(resumed, one_process(tmp_path))


def test_kemo_train_gives_the_same_model_on_two_processes(run, tmp_path, monkeypatch):
    exported = {}
    monkeypatch.setattr(compact, "export_bundle", lambda *_, **fields: exported.update(fields))
    assert kemo("train", run / "demos", "--config", run / "config.yaml", "--out", tmp_path) == 0
    Bundle.load(run / "model")
    alone, shared = (load_file(out / "training" / "policy.safetensors") for out in (tmp_path, run / "model"))
    # The optimiser's state is in there too, and its means are those of the gradients.
    assert_same(shared, alone)
    outcome = json.loads((run / "model" / MANIFEST).read_text())["provenance"]["outcome"]
    assert outcome == pytest.approx(exported["provenance"]["outcome"], rel=1e-5)


def test_a_batch_that_cannot_be_shared_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(optimise, "process_count", lambda: 5)
    with pytest.raises(KemoError, match="batch_size 12 cannot be shared evenly between 5 processes"):
        fit(tmp_path / "checkpoint")
