"""The methods that reach past the image tokens, from training to a rollout without torch."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fakes.memories import shaken
from fakes.serving import pictures, serving
from fakes.tiny_training import kemo

from kemo_ros.data.dataset import Dataset
from kemo_ros.memory.reader import batch_of_one
from kemo_ros.runtime.bundle import Bundle
from kemo_ros.runtime.compact import NOISE_SCALE
from kemo_ros.runtime.keyframes import Keyframe
from kemo_ros.runtime.local import LocalPolicy
from kemo_ros.runtime.policy import Observation, load_policy
from kemo_ros.serving import remote
from kemo_ros.serving.connection import Connection
from kemo_ros.serving.metadata import Metadata
from kemo_ros.serving.wrapper import KemoClient
from kemo_ros.sim.demos import record_examples
from kemo_ros.training import compact
from kemo_ros.training.export import export_bundle, half_weights

ENGINE = "onnxruntime-cpu"
# A barely trained event head is never sure.
SETTINGS = {
    "condense": {"grid": 2},
    "imprint": {"layers": 2},
    "unimem": {"threshold": 0.01, "null_weight": 1e-6},
}
LOCKSTEP = """
import json, sys
from pathlib import Path
from kemo_ros.evaluation.score import Cell, play
from kemo_ros.runtime.bundle import Bundle

_, episode, steps = play(Cell.of("cover-blocks", Bundle.load(Path(sys.argv[1])), engine=sys.argv[2]), 0)
for _ in zip(range(44), steps):
    pass
print(json.dumps(["torch" in sys.modules, episode.writer.recall.keyframe_ids]))
"""


@pytest.fixture(scope="module", params=SETTINGS)
def trained(request, tmp_path_factory):
    from fakes.tiny_training import tiny_training

    tiny, run = tiny_training(tmp_path_factory), SimpleNamespace(name=request.param)
    folder = tmp_path_factory.mktemp(run.name)
    config = {"format_version": 1, "memory": {"name": run.name, "settings": SETTINGS[run.name]}}
    (folder / "config.json").write_text(json.dumps(config | {"sample_every_s": 1, "logs": "none"}))

    def export(policy, *arguments, **fields):
        run.torch = shaken(policy, 0.02)
        export_bundle(policy, *arguments, **fields)
        policy.load_state_dict(half_weights(policy))

    flags = ("--base", tiny.model, "--config", folder / "config.json", "--steps", 2, "--batch-size", 16)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compact, "export_bundle", export)
        assert kemo("train", tiny.demos, *flags, "--out", folder / "model") == 0
    run.bundle = Bundle.load(folder / "model")
    run.policy, run.method = load_policy(run.bundle, ENGINE), run.bundle.manifest.memory.method()
    return run


def given(method, count):
    for step in range(count):
        joints, kinds = np.full(14, step / 50), len(method.kinds())
        if kinds:
            yield Keyframe(step, pictures(step), joints, kind=step % kinds)
        else:
            yield Keyframe(step, pictures(step), joints, True, joints + 0.1 if step else None)


@torch.no_grad()
def test_the_graphs_compute_what_torch_does(trained):
    model, normalisation = trained.torch, trained.bundle.manifest.normalisation
    plain = trained.method.writer(lambda images: model.encoder(torch.tensor(images)).numpy(), 3, 64)
    writer, local = plain.with_weights(model.reader.write_arrays), LocalPolicy(trained.policy)
    seen, plans = Observation(np.zeros(14), pictures(99)), []
    for keyframe in given(trained.method, 10):
        plans.append(plan := local.plan(seen, np.random.default_rng(0)))
        wanted = model.plan(
            model.encoder(torch.tensor(seen.images))[None],
            torch.tensor(normalisation.joints(seen.joints))[None],
            batch_of_one(writer.recall.arrays),
            NOISE_SCALE * torch.tensor(np.random.default_rng(0).standard_normal((1, 24, 14), np.float32)),
        )
        positions = normalisation.positions(wanted["actions"][0].numpy(), seen.joints)
        np.testing.assert_allclose(plan.positions, positions, atol=2e-4)
        np.testing.assert_allclose(plan.events, wanted.get("events", [[]])[0], atol=1e-4)
        assert plan.progress == (
            pytest.approx(wanted["progress"].item(), abs=1e-4) if "progress" in wanted else None
        )
        keyframe.write_to(writer)
        local.add(keyframe)
    assert np.abs(plans[-1].positions - plans[0].positions).max() > 1e-3
    local.begin()
    assert np.array_equal(local.plan(seen, np.random.default_rng(0)).positions, plans[0].positions)


def test_lockstep_fills_the_memory_without_torch(trained):
    command = [sys.executable, "-c", LOCKSTEP, trained.bundle.folder, ENGINE]
    imported, steps = json.loads(subprocess.check_output(command))
    assert not imported
    assert steps[:1] == {"condense": [0], "imprint": [24], "unimem": [11]}[trained.name]


def test_a_server_remembers_the_same_even_past_the_length_of_its_list(trained, monkeypatch):
    monkeypatch.setattr(remote, "MAX_KEYFRAMES", 24)
    metadata, seen = Metadata.of_bundle(trained.bundle), Observation(np.zeros(14), pictures(99))
    with serving(trained.policy, metadata) as url:
        connection = Connection(url)
        both = LocalPolicy(trained.policy), remote.RemotePolicy(connection, metadata)
        for keyframe in given(trained.method, 34):
            for policy in both:
                policy.add(keyframe)
        ours, theirs = (policy.plan(seen, np.random.default_rng(0)) for policy in both)
        request = {"state": seen.joints, "images": dict(zip(metadata.cameras, seen.images, strict=True))}
        client = KemoClient(connection, real_time=False)
        for _ in range(7):
            client.watch(request | {"action": seen.joints})
        replies = [client.infer(request) for _ in range(30)]
        connection.close()
    assert both[0].keyframe_ids == both[1].keyframe_ids
    assert (ours.phrases, ours.progress) == (theirs.phrases, theirs.progress)
    np.testing.assert_allclose(ours.events, theirs.events)
    assert (
        replies[-1]["keyframe_ids"]
        == {"condense": [0, 12, 24], "imprint": [24, 30], "unimem": [16]}[trained.name]
    )
    assert len(replies[-1]["phrases"]) == (trained.name == "unimem")


def test_the_live_graph_writes_and_reads_it(trained, tmp_path):
    from fakes.graph import Graph, topics

    flags, first_step = (), 0
    if trained.name == "imprint":
        record_examples(["copy-order"], tmp_path / "example", episodes=1, seed=0)
        flags, first_step = (
            ("--example", tmp_path / "example"),
            Dataset(tmp_path / "example").episodes[0].length,
        )
    with Graph("rollout", "--model", trained.bundle.folder, "--seconds", 2.5, *flags) as graph:
        chunks, keyframes = graph.listen(topics.ACTION_CHUNK), graph.listen(topics.KEYFRAMES)
        memories = graph.listen(topics.MEMORY)
        graph.finish()
    assert min(keyframe.id for keyframe in keyframes) >= first_step
    assert {step for chunk in chunks[2:] for step in chunk.keyframe_ids} & {it.id for it in keyframes}
    assert (chunks[-1].progress >= 0, bool(chunks[-1].phrases)) == (
        trained.name == "imprint",
        trained.name == "unimem",
    )
    if trained.name == "imprint":
        assert {len(keyframe.action) for keyframe in keyframes[1:]} == {14}
        opening = {part.name: np.array(part.data) for part in memories[0].arrays}
        assert (memories[0].offered, opening["matrices"].any()) == (0, True)
