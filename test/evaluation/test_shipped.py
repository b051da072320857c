"""The shipped models, on validation scenes."""

import copy

import numpy as np
import pytest
from fakes.tiny_training import kemo

from kemo_ros.evaluation import score
from kemo_ros.evaluation.episode import PolicyEpisode
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Bundle, shipped_model
from kemo_ros.runtime.policy import load_encoder, load_policy
from kemo_ros.sim.task import VALIDATION, find_task


class Transplant:
    """A bank from later in the episode, which goes on taking keyframes as if they came after its own."""

    def __init__(self, bank):
        self._bank = bank

    @property
    def recall(self):
        return self._bank.recall

    def observe(self, *_):
        pass

    def add(self, _keyframe_id, frame, joints):
        self._bank.add(self.recall.keyframe_ids[-1] + 1, frame, joints)


def play_until_home(task, episode, stages):
    """With one stage done or five, the left block is covered and the other two are not."""
    while task.progress.stages < stages or np.abs(task.world.joints - task.world.robot.home).max() > 0.1:
        assert not task.progress.done, task.progress.failure
        episode.advance()


def next_cover(task, episode):
    while not task.progress.done:
        episode.advance()
        for lane, name in enumerate(("left", "middle", "right")):
            if task.world.touched(f"cover{lane}"):
                return name
    return None


def swap_banks(task, player, seed):
    """The cover taken after stage one with the policy's own bank, and with its bank from after stage five."""
    episode = PolicyEpisode(task, *player, task.reset(seed, VALIDATION))
    play_until_home(task, episode, 1)
    own = next_cover(task, episode)
    play_until_home(task, episode, 5)
    later_bank = copy.deepcopy(episode.writer)
    episode = PolicyEpisode(task, *player, task.reset(seed, VALIDATION))
    play_until_home(task, episode, 1)
    episode.writer = Transplant(later_bank)
    return own, next_cover(task, episode)


def test_a_bank_from_the_uncovering_phase_reverses_the_arms():
    task, bundle = find_task("cover-blocks")(Robot.load()), Bundle.load(shipped_model())
    assert swap_banks(task, (load_policy(bundle), load_encoder(bundle)), seed=0) == ("middle", "left")


def test_the_shipped_policy_finishes_a_scene():
    (outcome,) = score.evaluate("cover-blocks", shipped_model(), range(1, 2), stream=VALIDATION)
    assert (outcome.success, outcome.stages) == (True, 6)


@pytest.mark.parametrize(("flags", "name"), [((), "auto"), (("--memory", "none"), "none")])
def test_eval_says_which_shipped_model_it_uses(monkeypatch, caplog, flags, name):
    monkeypatch.setattr(score, "_score", lambda job: score.Outcome(setup=job[0].setup, seed=job[1], stages=6))
    assert kemo("eval", "--episodes", 1, *flags) == 0
    assert f"using the shipped model '{name}'" in caplog.text
    assert Bundle.load(shipped_model(name)).manifest.memory.name == name


def test_the_models_were_trained_alike():
    first, *others = (
        Bundle.load(shipped_model(name)).manifest.provenance["training"] for name in ("auto", "kemo", "none")
    )
    assert [first | {"memory": None}] * 2 == [other | {"memory": None} for other in others]
