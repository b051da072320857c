import numpy as np
import pytest
import torch
from fakes.memories import CAMERAS, STEPS, WIDTH, Tokens, histories_of, reader_of

from kemo_ros.memory.imprint.recurrent import delta_rule
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.memory.reader import batch_of_one
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.training.batches import to_tensors
from kemo_ros.training.draw import Draw
from kemo_ros.training.loader import Loader

ENCODERS = pytest.mark.parametrize("encoder", ["recurrent", "full"])
TOLD = torch.ones(1, 5)


def choice_of(encoder):
    sizes = {"width": 16, "heads": 2, "tokens": 3, "max_chunks": 7, "grid": 1}
    return MemoryChoice(name="imprint", settings={"encoder": encoder, **sizes})


def remembered(reader, histories, frames, groups):
    history = to_tensors(histories.batch(frames, Draw((0,), range(len(frames))), groups)["memory"])
    return reader.remembered(reader.recollect(history), TOLD.expand(len(frames), -1))


@pytest.mark.parametrize("tokens", [5, 11, 16, 20])
def test_a_chunk_at_once_is_the_delta_rule_token_by_token(tokens):
    torch.manual_seed(0)
    query, key, value, start = torch.randn(4, 1, 1, tokens, 4).double()
    key, start = key / key.norm(dim=-1, keepdim=True), start[:, :, :4]
    decay, strength = torch.rand(2, 1, 1, tokens, 1).double()
    read, end = delta_rule(query, key, value, decay.log(), strength, lambda *_: start)
    state = start[0, 0].T
    for at in range(tokens):
        q, k, v, a, b = (part[0, 0, at] for part in (query, key, value, decay, strength))
        state = a * state
        state = state + b * torch.outer(v - state @ k, k)
        torch.testing.assert_close(read[0, 0, at], state @ q)
    torch.testing.assert_close(end[0, 0].T, state)


@ENCODERS
@torch.no_grad()
def test_streaming_equals_recomputing_from_the_whole_history(samples, tmp_path, encoder):
    tokens, frames = Tokens(), np.arange(0, 2 * STEPS, 6)
    choice, histories = histories_of(samples, choice_of(encoder), tmp_path, tokens)
    reader = reader_of(choice)
    whole = remembered(reader, histories, frames, frames // STEPS)
    for frame, wanted in zip(frames, whole, strict=True):
        if not (step := frame % STEPS):
            writer = (
                choice.method().writer(tokens.__getitem__, CAMERAS, WIDTH).with_weights(reader.write_arrays)
            )
        action = samples.actions[frame - 1] if step else None
        for _ in range(2):  # as after a restart
            Keyframe(step, frame, samples.joints[frame], True, action).write_to(writer)
        streamed = reader.remembered(batch_of_one(writer.recall.arrays), TOLD)[0]
        torch.testing.assert_close(streamed, wanted, atol=5e-3, rtol=0)  # training stores float16
    assert whole.std(0).mean() > 0.05


@ENCODERS
def test_a_sample_depends_on_each_stream_of_its_past_and_on_nothing_else(samples, tmp_path, encoder):
    choice, histories = histories_of(samples, choice_of(encoder), tmp_path, Tokens())
    reader, frames = reader_of(choice), np.array([299, STEPS + 80, STEPS + 299])
    history = to_tensors(histories.batch(frames, Draw((0,), range(3)), frames // STEPS)["memory"])
    streams = [history[name].requires_grad_() for name in ("looks", "state", "action")]
    memory = reader.remembered(reader.recollect(history), TOLD.expand(3, -1))
    # By step 80 it has seen 14 frames. The last two are in an unfinished chunk, of which only looks count.
    for gradient, seen in zip(torch.autograd.grad(memory[1, 0, 0], streams), (14, 12, 12), strict=True):
        assert gradient.flatten(2).abs().sum(2).nonzero().tolist() == [[1, row] for row in range(seen)]


def test_samples_share_tapes_however_a_batch_is_split(samples, tmp_path):
    loader = Loader(samples, histories_of(samples, choice_of("full"), tmp_path, Tokens())[1], together=4)
    whole, part = loader(Draw((0,), range(64))), loader(Draw((0,), range(6, 13)))
    assert len(whole["memory"]["looks"]) == 16
    assert {tuple(row) for row in (whole["frames"] // STEPS).reshape(16, 4)} == {(0,) * 4, (1,) * 4}
    assert part["frames"].tolist() == whole["frames"][6:13].tolist()
    assert np.array_equal(part["memory"]["looks"], whole["memory"]["looks"][1:4])
    np.testing.assert_allclose(whole["memory"]["elapsed"], (whole["frames"] % STEPS + 1) / STEPS, rtol=1e-6)


def test_the_first_stage_teaches_the_memory_how_far_the_work_has_got(samples, tmp_path):
    choice, histories = histories_of(samples, choice_of("recurrent"), tmp_path, Tokens())
    reader, frames = reader_of(choice), np.arange(10, 2 * STEPS, 20)
    decoder = reader.rehearsal()
    history = to_tensors(histories.batch(frames, Draw((0,), range(len(frames))), frames // STEPS)["memory"])
    optimiser = torch.optim.Adam([*reader.parameters(), *decoder.parameters()], 1e-2)
    for _ in range(60):
        optimiser.zero_grad()
        decoder(reader, {"memory": history, "instruction": TOLD.expand(len(frames), -1)}).mean().backward()
        optimiser.step()
    told = reader.progress(remembered(reader, histories, frames, frames // STEPS)).detach()
    assert np.abs(told.numpy() - frames % STEPS / STEPS).mean() < 0.12  # guessing gives 0.25


@ENCODERS
def test_an_hour_takes_one_update_a_chunk_on_arrays_of_one_size(encoder):
    method, sizes = choice_of(encoder).method(), []
    plain = method.writer(lambda _: np.ones((CAMERAS, 4, WIDTH), np.float32), CAMERAS, WIDTH)

    def write(arrays):
        sizes.append(sum(array.size for array in arrays.values()))
        return {name: arrays[name] for name in method.state_shapes(CAMERAS)}

    writer = plain.with_weights(write)
    for step in range(0, 30 * 3600, 6):
        writer.observe(step, None, None)
    assert sizes == [sizes[0]] * 4500


@torch.no_grad()
def test_the_matrices_stay_bounded_through_an_hour_of_standing_still(samples, tmp_path):
    reader = reader_of(histories_of(samples, choice_of("recurrent"), tmp_path, Tokens())[0])
    still = {"looks": torch.ones(1, 18000, CAMERAS, WIDTH), "state": torch.ones(1, 18000, 7)}
    history = still | {
        "action": still["state"],
        "tape": torch.zeros(2).long(),
        "seen": torch.tensor([9000, 18000]),
    }
    half, whole = reader.recollect(history)["matrices"]
    torch.testing.assert_close(whole, half, atol=0.02, rtol=0)
