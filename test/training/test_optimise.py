import os
import signal
import subprocess
import sys

import pytest
import torch

from kemo_ros.errors import FileError, KemoError
from kemo_ros.training import optimise as loop
from kemo_ros.training.schedule import Schedule

SCHEDULE = Schedule(steps=60, learning_rate=0.2, warmup_steps=3, weight_decay=0)


def fit(checkpoint, before_step=lambda: None, identity=None):
    """Learn y = 2a - b, drawing on both NumPy's and torch's randomness."""
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1)

    def loss_of(rng):
        before_step()
        inputs = torch.randn(32, 2) + rng.normal()
        return (model(inputs)[:, 0].float() - 2 * inputs[:, 0] + inputs[:, 1]).square().mean()

    loop.optimise(model, loss_of, SCHEDULE, checkpoint, identity or {})
    return model


def test_a_killed_run_resumes_to_the_uninterrupted_result(tmp_path):
    checkpoint, steps = tmp_path / "killed.safetensors", []
    assert subprocess.run([sys.executable, __file__, checkpoint], check=False).returncode == -signal.SIGKILL
    resumed, whole = fit(checkpoint, lambda: steps.append(None)), fit(tmp_path / "whole.safetensors")
    assert len(steps) == SCHEDULE.steps - 5
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert whole.weight[0].tolist() == pytest.approx([2, -1], abs=0.05)


def test_another_runs_checkpoint_is_refused_by_the_key_that_differs(tmp_path):
    fit(tmp_path / "checkpoint", identity={"memory": {"slots": 8, "grid": 4}})
    with pytest.raises(FileError, match=r"checkpoint: was trained with memory\.grid 4, not 2"):
        fit(tmp_path / "checkpoint", identity={"memory": {"slots": 8, "grid": 2}})


def test_a_cut_checkpoint_is_refused(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    fit(checkpoint)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-4])
    with pytest.raises(FileError, match="is damaged"):
        fit(checkpoint)


def test_a_diverged_loss_stops_training_before_it_is_saved(tmp_path):
    model = torch.nn.Linear(1, 1)
    with pytest.raises(KemoError, match="nan at step 0"):
        loop.optimise(model, lambda _: model.bias.sum() * torch.nan, SCHEDULE, tmp_path / "checkpoint", {})
    assert not (tmp_path / "checkpoint").exists()


def test_the_rate_follows_torchs_cosine_after_warm_up():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.2)
    cosine, rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 60, eta_min=0.002), []
    for step in range(60):
        rates.append(cosine.get_last_lr()[0] * min(1, (step + 1) / 4))
        optimiser.step()
        cosine.step()
    assert [SCHEDULE.rate_at(step) for step in range(60)] == pytest.approx(rates)


if __name__ == "__main__":
    from pathlib import Path

    loop._CHECKPOINT_EVERY_S, countdown = -1.0, iter(range(5, -1, -1))
    fit(Path(sys.argv[1]), lambda: next(countdown) or os.kill(os.getpid(), signal.SIGKILL))
