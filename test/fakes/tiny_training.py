"""One demonstration and a barely trained model, made once for all the tests that need them."""

import functools
from types import SimpleNamespace

import pytest

from kemo_ros.cli.main import main

# Every peak becomes a keyframe and none is evicted, so the bank's size tells what a sample saw.
CONFIG = """
format_version: 1
memory: {name: kemo, settings: {slots: 32, grid: 1}}
detector: {min_visual_change: 0}
sample_every_s: 0.2
schedule: {steps: 4, batch_size: 64, warmup_steps: 0}
encoder_schedule: {steps: 2, batch_size: 4}
"""


def kemo(*arguments):
    return main([str(argument) for argument in arguments])


def refusal(capsys, *arguments):
    """The one line that a command exits 2 with."""
    capsys.readouterr()
    assert kemo(*arguments) == 2
    printed = capsys.readouterr()
    assert not printed.out
    (line,) = printed.err.splitlines()
    return line


def tiny_training(tmp_path_factory):
    """`batches` holds what the policy was trained on, with each sample's share of the loss."""
    return _train_once(tmp_path_factory.getbasetemp() / "tiny")


@functools.cache
def _train_once(root):
    from kemo_ros.policy.compact.model import CompactPolicy

    root.mkdir()
    run = SimpleNamespace(demos=root / "demos", model=root / "model", config=root / "tiny.yaml", batches=[])
    run.config.write_text(CONFIG)
    assert kemo("demos", "--task", "cover-blocks", "--out", run.demos, "--episodes", 1) == 0
    loss = CompactPolicy.loss

    def watched_loss(policy, tokens, joints, memory, actions, valid, *random):
        losses = loss(policy, tokens, joints, memory, actions, valid, *random)
        if memory:
            batch = {"joints": joints, "actions": actions, "mask": memory["mask"]}
            losses.register_hook(lambda shares: run.batches.append(batch | {"shares": shares}))
        return losses

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CompactPolicy, "loss", watched_loss)
        assert kemo("train", run.demos, "--out", run.model, "--config", run.config) == 0
    return run
