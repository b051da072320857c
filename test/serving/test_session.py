import copy

import numpy as np
import pytest
from fakes.models import COVER
from fakes.serving import pictures, planes

from kemo_ros.errors import KemoError
from kemo_ros.images import fit_square
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.robot import Robot
from kemo_ros.runtime.policy import Observation, Plan
from kemo_ros.serving.session import Session
from kemo_ros.serving.tokens import TokenCache

HOME = Robot.load().home


@pytest.fixture
def session(policy, metadata):
    return Session(policy, metadata, TokenCache(policy.tokens))


@pytest.fixture
def ask(metadata):
    """A keyframe is an id, or an id and the seed of its images."""

    def ask(session, *keyframes, **more):
        listed = [
            {"id": k[0], "images": planes(metadata, pictures(k[1]))} if isinstance(k, tuple) else k
            for k in keyframes
        ]
        request = {"state": HOME, "images": planes(metadata, pictures(0)), "keyframes": listed, "seed": 5}
        return session.infer(request | more)

    return ask


def local(policy, *keyframes, observation=None):
    writer = policy.writer(pictures)
    for step, seed in keyframes:
        writer.add(step, seed, HOME)
    observation = observation or Observation(HOME, pictures(0), COVER)
    return policy.plan(observation, writer.recall, np.random.default_rng(5)).positions.astype(np.float32)


def with_memory(policy, metadata, name):
    """The real writer of another method, under a policy that only reports what it recalled."""
    memory, other = MemoryChoice(name=name), copy.copy(policy)
    other.manifest = policy.manifest.model_copy(update={"memory": memory})
    other.plan = lambda *_: Plan(np.zeros((2, 14)), np.zeros(0), 0.0)
    return Session(other, metadata.model_copy(update={"memory": memory}), TokenCache(policy.tokens))


def test_it_plans_as_a_local_policy_does_and_encodes_each_keyframe_once(session, ask, policy):
    assert ask(session, (10, 1))["memory"]["encoded"] == 1
    assert ask(session, 10, (20, 2))["memory"]["encoded"] == 1
    reply = ask(session, {"id": 10}, (20, 2))
    assert (reply["memory"]["encoded"], reply["memory"]["keyframe_ids"]) == (0, [10, 20])
    np.testing.assert_array_equal(reply["actions"], local(policy, (10, 1), (20, 2)))
    assert not np.array_equal(reply["actions"], local(policy))


def test_memory_is_what_is_listed_whatever_came_before(session, ask, policy):
    rng, seeds = np.random.default_rng(0), {}
    for _ in range(40):
        steps = sorted(map(int, rng.choice(14, rng.integers(12), replace=False)))
        if rng.random() < 0.5:
            steps = [*list(seeds)[rng.integers(3) :], max(seeds, default=0) + 1]
        fresh = {step: int(rng.integers(9)) for step in steps if step not in seeds or rng.random() < 0.1}
        seeds = {step: fresh.get(step, seeds.get(step)) for step in steps}
        reply = ask(session, *[(step, fresh[step]) if step in fresh else step for step in steps])
        np.testing.assert_array_equal(reply["actions"], local(policy, *seeds.items()))


def test_neither_another_episode_nor_another_client_sees_a_keyframe(policy, metadata, ask):
    cache = TokenCache(policy.tokens)
    first, second = Session(policy, metadata, cache), Session(policy, metadata, cache)
    ask(first, (10, 1), episode=1)
    for session, episode in ((second, 1), (first, 2)):
        with pytest.raises(KemoError, match="send the images of keyframe 10"):
            ask(session, 10, episode=episode)
    assert ask(first, 10, episode=1)["memory"]["keyframe_ids"] == [10]
    assert ask(second, (10, 1), episode=1)["memory"]["encoded"] == 0


def test_a_full_cache_asks_again_for_what_it_dropped(policy, metadata, ask):
    session = Session(policy, metadata, TokenCache(policy.tokens, 2 * policy.tokens(pictures(0)).nbytes))
    ask(session, (1, 1), (2, 2), (3, 3))
    assert ask(session, 1, 2, 3)["memory"]["keyframe_ids"] == [1, 2, 3]
    with pytest.raises(KemoError, match="keyframe 1: this server no longer"):
        ask(session, 1, 3)


def test_images_of_any_size_are_fitted_and_the_leftover_is_continued(session, ask, policy, metadata):
    images, leftover = pictures(3, 200)[:, :150], np.linspace(HOME, HOME - 0.1, 13)
    actions = ask(session, images=planes(metadata, images), leftover=leftover, delay_steps=6)["actions"]
    observation = Observation(HOME, [fit_square(image, 96) for image in images], COVER, leftover, 6)
    np.testing.assert_array_equal(actions, local(policy, observation=observation))
    np.testing.assert_allclose(actions[:6], leftover[:6], atol=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"keyframes": None}, "no 'keyframes'.*blind"),
        ({"keyframes": [10] * 300}, "at most 256"),
        ({"keyframes": [10, 10]}, "once each"),
        ({"keyframes": [{"id": "a"}]}, r"keyframes\[0\].id must be a whole number"),
        ({"keyframes": [{"id": 11, "images": {}}]}, r"keyframes\[0\].images has no 'overhead'"),
        ({"state": None}, "no 'state'"),
        ({"state": HOME[:7]}, r"14 joints, but has shape \(7,\)"),
        ({"state": HOME * np.nan}, "not finite"),
        ({"state": ["a"] * 14}, "array of numbers"),
        ({"images": dict.fromkeys(("overhead", "left_wrist", "right_wrist"), np.zeros((3, 9, 9)))}, "uint8"),
        ({"prompt": 3}, "prompt must be text"),
        ({"leftover": [[0] * 14, [0]]}, "different lengths"),
        ({"delay_steps": -1}, "delay_steps"),
        ({"episode": np.zeros(2)}, "episode"),
    ],
)
def test_a_bad_request_is_named_and_leaves_the_memory_alone(session, ask, change, cause):
    ask(session, (10, 1))
    with pytest.raises(KemoError, match=cause):
        ask(session, 10, **change)
    assert ask(session, 10)["memory"]["keyframe_ids"] == [10]


def test_a_model_without_memory_takes_a_stock_request(policy, metadata, ask):
    assert ask(with_memory(policy, metadata, "none"), keyframes=None)["memory"]["keyframe_ids"] == []


def test_a_method_that_needs_steps_gets_them_or_refuses(policy, metadata, ask):
    session = with_memory(policy, metadata, "recent")
    with pytest.raises(KemoError, match="needs steps"):
        ask(session)
    step = {"id": 0, "sampled": True, "images": planes(metadata, pictures(1))}
    assert ask(session, step)["memory"]["keyframe_ids"] == [0]


def test_a_method_that_keeps_the_opening_takes_the_first_request_and_needs_joints(policy, metadata, ask):
    session, event = with_memory(policy, metadata, "auto"), {"id": 9, "images": planes(metadata, pictures(1))}
    with pytest.raises(KemoError, match="keyframe 0"):
        ask(session, event | {"state": HOME})
    ask(session)
    assert ask(session, images=planes(metadata, pictures(7)))["memory"]["encoded"] == 0
    with pytest.raises(KemoError, match="no 'state'"):
        ask(session, event)
    assert ask(session, event | {"state": HOME})["memory"]["keyframe_ids"] == [0, 9]


def test_a_model_that_follows_instructions_is_not_run_without_one(policy, metadata, ask):
    follower = copy.copy(policy)
    follower.manifest = policy.manifest.model_copy(update={"policy": "pi05"})
    session = Session(follower, metadata.model_copy(update={"instructions": ()}), TokenCache(policy.tokens))
    with pytest.raises(KemoError, match="no 'prompt'"):
        ask(session)
    assert "actions" in ask(session, prompt=COVER)
