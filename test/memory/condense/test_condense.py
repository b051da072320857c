import itertools

import numpy as np
import pytest
import torch
from fakes.memories import CAMERAS, STEPS, WIDTH, Tokens, histories_of, reader_of

from kemo_ros.memory.method import MemoryChoice
from kemo_ros.memory.reader import batch_of_one
from kemo_ros.training.draw import Draw

CHOICE = MemoryChoice(name="condense", settings={"queue": 5, "width": 16, "heads": 2})
TOKENS = Tokens()


def queued(frames):
    writer = CHOICE.method().writer(TOKENS.__getitem__, CAMERAS, WIDTH)
    for frame in frames:
        writer.observe(frame, frame, None)
    return batch_of_one(writer.recall.arrays)


def consulted(reader, memory):
    return reader.consult(torch.tensor(TOKENS[[99]]), reader.prepare(memory), None)


@torch.no_grad()
def test_the_stream_gives_what_torchs_attention_makes_of_the_newest_features():
    reader, attention = reader_of(CHOICE), torch.nn.MultiheadAttention(16, 2)
    parts = (reader.query, reader.key, reader.value)
    attention.in_proj_weight.copy_(torch.cat([part.weight for part in parts]))
    attention.in_proj_bias.copy_(torch.cat([part.bias for part in parts]))
    attention.out_proj.load_state_dict(reader.out.state_dict())
    queries = reader.queries(torch.cat([reader.base, torch.linspace(0, 1, 6)[:, None]], 1)) + reader.slot
    for count in (1, 3, 5, 12):
        features = reader.projector(torch.tensor(TOKENS[np.arange(count)[-5:]]).mean(2).flatten(1))
        times = reader.time_scale * reader.time_table[: len(features)].flip(0)
        slots, shares = attention(queries, features, features + times)
        context = consulted(reader, queued(range(count)))
        torch.testing.assert_close(context["slots"][0], slots)
        torch.testing.assert_close(context["shares"][0, :, : len(features)], shares)


@torch.no_grad()
def test_an_empty_queue_gives_copies_of_the_present():
    reader = reader_of(CHOICE)
    present = reader.projector(torch.tensor(TOKENS[99]).mean(1).flatten())
    torch.testing.assert_close(consulted(reader, queued([]))["slots"][0], present.expand(6, -1))


@pytest.mark.parametrize("slots", [3, 6])
def test_both_regularisers_follow_their_equations(slots):
    rng = np.random.default_rng(0)
    shares, values = rng.dirichlet(np.ones(5), (2, slots)), rng.standard_normal((2, slots, 16))
    rows = [row / np.linalg.norm(row) for row in shares.mean(0)]
    diversity = sum((a @ b) ** 2 for a, b in itertools.permutations(rows, 2)) / slots**2
    squares = [
        [(a @ b) ** 2 / (a @ a) / (b @ b) for a, b in itertools.combinations(sample[1:-1], 2)] or [0]
        for sample in values
    ]
    reader = reader_of(MemoryChoice(name="condense", settings={"slots": slots}))
    loss = reader.loss(torch.zeros(2), {"shares": torch.tensor(shares), "slots": torch.tensor(values)})
    np.testing.assert_allclose(loss, 0.06 * diversity + 0.001 * np.mean(squares, 1), rtol=1e-5)


def test_training_queues_hold_only_their_own_episodes_past(samples, tmp_path):
    frames = np.arange(2 * STEPS)
    batch = histories_of(samples, CHOICE, tmp_path, TOKENS)[1].batch(frames, Draw((0,), range(len(frames))))
    for frame in frames[::7]:
        past = range(frame - frame % STEPS, frame + 1, 12)
        for name, array in queued(past).items():
            np.testing.assert_allclose(batch["memory"][name][frame], array[0], atol=1e-3)


def test_an_hour_encodes_each_step_once_and_grows_nothing():
    method, encoded = CHOICE.method(), []
    writer = method.writer(lambda step: encoded.append(step) or TOKENS[0], CAMERAS, WIDTH)
    for step in filter(lambda step: method.wants_step(step, 30), range(30 * 3600)):
        writer.observe(step, step, None)
    assert encoded == list(range(0, 30 * 3600, 12))
    assert writer.recall.keyframe_ids == tuple(encoded[-5:])
    assert writer.recall.arrays["bank"].shape == (CAMERAS, 5, 1, WIDTH)
