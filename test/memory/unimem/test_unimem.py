import dataclasses
import math

import numpy as np
import pytest
import torch
from fakes.memories import CAMERAS, HOST, STEPS, WIDTH, Tokens, histories_of, reader_of, shaken

from kemo_ros.errors import KemoError
from kemo_ros.events.detector import Event
from kemo_ros.memory.method import Demonstration, MemoryChoice
from kemo_ros.memory.reader import Tower, batch_of_one
from kemo_ros.memory.unimem.labels import signature
from kemo_ros.training.draw import Draw

TOKENS = Tokens()
PHRASES = {"a": "closed", "b": "opened"}
REASONS = {40: "gripper fell", 100: "gripper rose", 160: "gripper rose", 220: "gripper fell"}
EVENTS = [Event(step, step + 4, 1.0, 0.0, True, reason, step) for step, reason in REASONS.items()]


def choice_of(**settings):
    return MemoryChoice(name="unimem", settings=settings)


def trained_on(samples, folder, **settings):
    choice, histories = histories_of(samples, choice_of(**settings), folder, TOKENS, EVENTS)
    return choice.method(), histories.batch(np.arange(2 * STEPS), Draw((0,), range(2 * STEPS)))


def prompt_at(method, batch, frame):
    return method.prompt("lift", {name: rows[frame] for name, rows in batch["memory"].items()})


def whole_video(layers, video, every):
    """The paper's encoder on (frames, patches, width) of one camera, the present last, with no cache."""
    count, _, width = video.shape
    times = torch.tensor(
        [[math.sin(age / 10000 ** (j / width)) for j in range(width)] for age in range(count)]
    )
    causal = torch.full((count, count), -math.inf).triu(1)[None, None]
    for number, layer in enumerate(layers, 1):
        if number % every == 0:
            video = video + times.flip(0)[:, None]
            video = video + layer.self_attn(layer.layer_norm1(video.transpose(0, 1)), causal)[0].transpose(
                0, 1
            )
        video = layer(video, None)
    return video[-1]


@torch.no_grad()
def test_the_cached_encoder_equals_siglip_run_on_all_the_frames():
    from transformers.models.siglip.modeling_siglip import SiglipEncoderLayer, SiglipVisionConfig

    config = SiglipVisionConfig(hidden_size=WIDTH, intermediate_size=16, num_attention_heads=2)
    config._attn_implementation = "eager"
    layers = [shaken(SiglipEncoderLayer(config)) for _ in range(7)]
    choice = choice_of(temporal_every=2, phrases=PHRASES)
    reader = reader_of(choice, dataclasses.replace(HOST, reads_text=True, tower=Tower(layers, [torch.tanh])))
    assert {name.partition(".")[0] for name in reader.state_dict()} == {"head"}
    writer = choice.method().writer(TOKENS.__getitem__, CAMERAS, WIDTH).with_weights(reader.write_arrays)
    for count in range(6):
        fused = reader(torch.tensor(TOKENS[[99]]), batch_of_one(writer.recall.arrays))[0]
        video = torch.tensor(TOKENS[[*range(count)[-3:], 99]])
        wanted = torch.stack([whole_video(layers, video[:, camera], 2) for camera in range(CAMERAS)])
        torch.testing.assert_close(fused, wanted.tanh(), atol=1e-4, rtol=0)
        writer.hear(count, count, count % 2)
    assert writer.recall.arrays["cache"].shape == (3, CAMERAS, 3, 4, WIDTH)


def test_a_phrase_and_its_frame_are_known_only_after_their_window(samples, tmp_path):
    method, batch = trained_on(samples, tmp_path, phrases={"gripper fell": "grabbed box"})
    assert method.kinds() == ("grabbed box", "gripper rose")
    labels = np.full(STEPS, 2)
    for step, kind in zip(REASONS, (0, 1, 1, 0), strict=True):
        labels[step - 8 : step + 16] = kind
    assert batch["memory"]["label"].tolist() == 2 * labels.tolist()
    for start in (0, STEPS):
        assert prompt_at(method, batch, start + 55) == "lift, History: none"
        assert prompt_at(method, batch, start + 56) == "lift, History: grabbed box"
        # The second rise could never fire, as it is the same as the event before.
        assert (
            prompt_at(method, batch, start + 299) == "lift, History: grabbed box, gripper rose, grabbed box"
        )
        assert (batch["keyframes"][start : start + 56] < 0).all()
        firsts = set(batch["keyframes"][start + 56 : start + STEPS, 0] - start)
        assert len(firsts) > 1
        assert firsts <= set(range(32, 56))


def test_phrases_may_merge_or_drop_events_but_not_name_unknown_ones(samples, tmp_path):
    assert trained_on(samples, tmp_path, phrases={"gripper fell": ""})[0].kinds() == ("gripper rose",)
    assert trained_on(samples, tmp_path, phrases=dict.fromkeys(REASONS.values(), "x"))[0].kinds() == ("x",)
    with pytest.raises(KemoError, match="unknown event 'griper fell'; did you mean 'gripper fell'"):
        trained_on(samples, tmp_path, phrases={"griper fell": "x"})


def test_a_plain_motion_peak_is_named_by_the_gripper():
    joints = np.c_[np.zeros(90), np.ones(90), np.clip((60 - np.arange(90)) / 10, 0, 1)]
    shown = Demonstration(30, ["arm", "left_gripper", "right_gripper"], joints, [], None, None)
    named = [signature(Event(step, step, 1, 0, True, "motion peak", step), shown) for step in (10, 55)]
    assert named == ["paused", "right_gripper fell"]


def test_each_variant_keeps_only_its_half(samples, tmp_path):
    method, batch = trained_on(samples, tmp_path, keyframes=0)
    assert batch["memory"].keys() == {"history", "label"}
    assert prompt_at(method, batch, 60) == "lift, History: gripper fell"
    method, batch = trained_on(samples, tmp_path, history=0)
    assert batch["memory"].keys() == {"bank", "mask", "label"}
    assert prompt_at(method, batch, 60) == "lift, History: none"


def test_text_and_keyframes_drop_out_independently(samples, tmp_path):
    memory = trained_on(samples, tmp_path, text_dropout=0.5, keyframe_dropout=0.5)[1]["memory"]
    later = np.arange(2 * STEPS) % STEPS >= 56
    text, frames = memory["history"][later, 0] > 0, memory["mask"][later, 0] > 0
    assert np.bincount(text + 2 * frames) / later.sum() == pytest.approx([0.25] * 4, abs=0.07)


def test_an_event_fires_once_and_brings_the_next_plans_frame_after_its_window():
    listener, none = choice_of(phrases=PHRASES).method().listener(30), [0, 0, 1]
    plans = [[0.79, 0, 0.21], [0.9, 0, 0.1], [0.9, 0, 0.1], none, [0.9, 0, 0.1], [0, 1, 0], none, none, none]
    due = {9 * at: listener.push(9 * at, 9 * at, np.array(events)) for at, events in enumerate(plans)}
    # Windows are 22 steps long, so the plans at steps 36 and 72 are the first to be given them.
    assert {step: found for step, found in due.items() if found} == {27: [(18, 0)], 63: [(54, 1)]}


def test_the_event_loss_makes_little_of_the_null_class():
    known = {"events": torch.tensor([[0.5, 0.3, 0.2]] * 2), "label": torch.tensor([1, 2])}
    loss = reader_of(choice_of(phrases=PHRASES)).loss(None, known)
    assert loss.tolist() == pytest.approx([-0.1 * math.log(0.3), -0.1 * 0.02 * math.log(0.2)])


def test_an_hour_of_events_encodes_each_once_and_grows_nothing():
    method, encoded, sizes = choice_of(phrases=PHRASES).method(), [], []
    plain = method.writer(lambda step: encoded.append(step) or TOKENS[0], CAMERAS, WIDTH)
    writer = plain.with_weights(lambda arrays: sizes.append(arrays["bank"].size) or {})
    for second in range(3600):
        writer.hear(30 * second, second, second % 2)
        writer.hear(30 * second + 9, -1, second % 2)  # from a listener that was restarted
    assert (encoded, sizes) == (list(range(3600)), [sizes[0]] * 3601)
    assert method.recited(writer.recall.arrays) == ("closed", "opened") * 8
