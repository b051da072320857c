import json
import signal
import sys
import time
import tracemalloc

import numpy as np
import pytest
import torch
from fakes.tiny_run import SCHEDULE, Model, batch_of, fit, launch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from kemo_ros.errors import FileError, KemoError
from kemo_ros.training.batches import to_tensors
from kemo_ros.training.draw import Draw
from kemo_ros.training.optimise import optimise
from kemo_ros.training.processes import workplace
from kemo_ros.training.schedule import Schedule


def test_a_killed_run_resumes_to_the_uninterrupted_result(tmp_path):
    settings = {"extra": "dropout", "precision": "bfloat16", "options": {"logs": "tensorboard"}}
    assert launch(tmp_path, [{"name": "killed", "kill_in_step": 7, **settings}], 1) == [-signal.SIGKILL]
    time.sleep(1)  # TensorBoard orders its files by the second in which each was opened
    passes = []
    resumed = fit(tmp_path / "killed", watch=lambda model: passes.append(model.training), **settings)
    assert sum(passes) == SCHEDULE.steps - 7
    torch.testing.assert_close(resumed, fit(tmp_path / "whole", **settings), rtol=0, atol=0)
    curve = EventAccumulator(str(tmp_path / "logs" / "killed")).Reload().Scalars("held_out_loss")
    assert [point.step for point in curve] == [5, 10, 12]
    assert curve[-1].value == pytest.approx(resumed["held_out_loss"])


@pytest.mark.parametrize("micro_batch_size", [None, 5])
def test_it_does_what_a_plain_torch_loop_does(tmp_path, micro_batch_size):
    def loss(step, held_out=False):
        batch = to_tensors(batch_of(Draw((0, step), range(12), held_out)))
        return torch.stack([(model.loss(batch) * batch["weights"]).sum(), batch["weights"].sum()])

    torch.manual_seed(0)
    model, losses = Model(), []
    groups = [
        {"params": [weight for weight in model.parameters() if weight.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, 0.05), (1, 0.0))
    ]
    optimiser = torch.optim.AdamW(groups, lr=1.0, betas=(0.9, 0.98))
    rates = torch.optim.lr_scheduler.LambdaLR(optimiser, SCHEDULE.rate_at)
    for step in range(12):
        optimiser.zero_grad()
        losses.append(torch.div(*loss(step)))
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        rates.step()
    expected = dict(model.state_dict()) | {
        "steps": torch.tensor(12.0),
        "loss": torch.stack(losses).mean(),
        "held_out_loss": torch.div(*sum(loss(index, held_out=True) for index in range(8))),
    }
    torch.testing.assert_close(fit(tmp_path / "checkpoint", micro_batch_size=micro_batch_size), expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_neither_forks_nor_measuring_change_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr("kemo_ros.training.optimise.spare_cores", lambda: 2)
    monkeypatch.setattr("kemo_ros.training.optimise.Graphed", lambda function: function)
    changed = fit(tmp_path / "changed", "norm", options={"small": True}, held_out_every_steps=1)
    torch.testing.assert_close(changed, fit(tmp_path / "plain", "norm"), rtol=0, atol=0)


def test_a_checkpoint_holds_only_what_changes(tmp_path):
    trained, saved = fit(tmp_path / "checkpoint", "norm"), load_file(tmp_path / "checkpoint")
    assert not [name for name in saved if "frozen" in name]
    for name in ("first.weight", "extra.running_mean", "extra.num_batches_tracked"):
        assert torch.equal(saved[f"model/{name}"], trained[name])


def test_bfloat16_weights_train_in_float32_and_frozen_ones_stay_small(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(3, 3).requires_grad_(False), torch.nn.Linear(3, 1)).bfloat16()
    torch.nn.init.ones_(model[1].bias)
    schedule = Schedule(steps=4, learning_rate=1e-4, final_rate_share=1, warmup_steps=0, precision="bfloat16")
    optimise(
        model, batch_of, lambda model, batch: model(batch["inputs"])[:, 0], schedule, tmp_path / "it", {}
    )
    assert model[0].weight.dtype == torch.bfloat16
    assert model[1].bias.item() == pytest.approx(1 - 4e-4, abs=1e-5)  # in bfloat16 it would still be 1


def test_a_checkpoint_is_never_copied_whole(tmp_path):
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4)))

    def run(name):
        schedule = Schedule(steps=1, batch_size=1)
        optimise(
            model, batch_of, lambda model, _: model(torch.ones(1, 512)).sum(1), schedule, tmp_path / name, {}
        )

    run("imports")
    tracemalloc.start()
    run("checkpoint")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "checkpoint").stat().st_size / 10


def test_what_a_kill_left_half_written_is_cleared(tmp_path):
    draft = tmp_path / "training" / ".policy.safetensors.x1y2"
    draft.mkdir(parents=True)
    (draft / "policy.safetensors").touch()
    with workplace(tmp_path, "training") as work:
        assert [path.name for path in work.iterdir()] == ["lock"]


def test_another_runs_checkpoint_is_refused_by_the_key_that_differs(tmp_path):
    fit(tmp_path / "checkpoint", identity={"memory": {"slots": 8, "grid": 4}})
    with pytest.raises(FileError, match=r"checkpoint: was trained with memory\.grid 4, not 2"):
        fit(tmp_path / "checkpoint", identity={"memory": {"slots": 8, "grid": 2}})


def test_how_a_batch_is_split_is_no_part_of_a_runs_identity():
    assert Schedule(micro_batch_size=2).model_dump() == Schedule().model_dump()


def test_a_cut_checkpoint_or_another_models_is_refused(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    fit(checkpoint)
    with pytest.raises(FileError, match="a different model"):
        fit(checkpoint, "norm")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-4])
    with pytest.raises(FileError, match="is damaged"):
        fit(checkpoint)


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda bias: bias * torch.nan, "loss became nan"),
        (lambda bias: (bias * 0).sqrt(), "gradient became nan"),
    ],
)
def test_divergence_stops_training_before_it_is_saved(tmp_path, loss, cause):
    model, path = torch.nn.Linear(1, 1), tmp_path / "checkpoint"
    with pytest.raises(KemoError, match=f"{cause} at step 0"):
        optimise(model, batch_of, lambda model, _: loss(model.bias).expand(12), SCHEDULE, path, {})
    assert not path.exists()


def test_running_out_of_memory_says_what_to_change(tmp_path):
    def overflow(_model):
        raise torch.OutOfMemoryError

    with pytest.raises(KemoError, match="lower --micro-batch-size"):
        fit(tmp_path / "checkpoint", watch=overflow)


def test_weights_and_biases_gets_the_curves(tmp_path, monkeypatch):
    wandb, points = pytest.importorskip("wandb"), []
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": tmp_path}.items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    monkeypatch.setenv("HOME", str(tmp_path))
    try:
        watch = lambda _: points.append(dict(wandb.run.config))  # noqa: E731
        outcome = fit(tmp_path / "policy", watch=watch, identity={"slots": 8}, options={"logs": "wandb"})
    finally:
        wandb.teardown()
    (log,) = tmp_path.glob("logs/wandb/offline-run-*/*.wandb")
    assert points[0] == {"slots": 8}
    assert json.dumps(outcome["held_out_loss"].item())[:6].encode() in log.read_bytes()


def test_a_missing_logger_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(KemoError, match="wandb is not installed"):
        fit(tmp_path / "policy", options={"logs": "wandb"})


def test_the_rate_follows_torchs_cosine_after_warm_up():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.2)
    cosine, rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 60, eta_min=0.02), []
    for step in range(60):
        rates.append(cosine.get_last_lr()[0] * min(1, (step + 1) / 4))
        optimiser.step()
        cosine.step()
    schedule = Schedule(steps=60, learning_rate=0.2, warmup_steps=3, final_rate_share=0.1)
    assert [schedule.rate_at(step) for step in range(60)] == pytest.approx(rates)


def values(draw):
    return draw.normal(3, 5), draw.integers(7), draw.uniform(2), [it.random() for it in draw.generators()]


def test_a_samples_randomness_does_not_depend_on_its_neighbours():
    whole, parts = (
        values(Draw((0, 1), range(9))),
        [values(Draw((0, 1), it)) for it in (range(2), range(2, 9))],
    )
    for index, expected in enumerate(whole):
        np.testing.assert_array_equal(np.concatenate([part[index] for part in parts]), expected)


def test_draws_have_their_distributions_and_do_not_repeat():
    draws = [Draw((0, 0), range(20_000)), Draw((0, 1), range(20_000)), Draw((0, 0), range(20_000), True)]
    normal = np.hstack([draw.normal(3) for draw in draws for _ in range(2)])
    np.testing.assert_allclose(np.cov(normal.T), np.eye(18), atol=0.04)
    np.testing.assert_allclose(np.quantile(normal, [0.025, 0.5, 0.8413]), [-1.96, 0, 1], atol=0.02)
    np.testing.assert_allclose(np.bincount(draws[0].integers(4)), [5000] * 4, rtol=0.05)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_a_step_as_a_cuda_graph_learns_what_a_plain_one_does(tmp_path):
    graphed, plain = (fit(tmp_path / str(small), options={"small": small}) for small in (True, False))
    torch.testing.assert_close(graphed, plain, rtol=0, atol=1e-4)
