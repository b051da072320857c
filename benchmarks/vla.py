"""Full-size pi0.5 with random weights: `speed` against LeRobot, and `training` in each mode.

`hour` plans an hour's chunks. It takes a GPU if there is one, and needs the vla extra but no ROS and no
downloads. `PYTHONPATH=test/fakes/vla_site` shrinks the model. The method is in docs/vla.md.
"""

import argparse
import gc
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fakes.vla import ROBOT, lerobot_chunk, noise_of, with_cameras, write_checkpoint

from kemo_ros.memory.method import Recall
from kemo_ros.memory.reader import Reader
from kemo_ros.policy.family import find_family
from kemo_ros.policy.lerobot.checkpoint import IN_BUNDLE, Checkpoint
from kemo_ros.runtime.bundle import MANIFEST, WEIGHTS, Bundle
from kemo_ros.runtime.policy import Observation, load_policy
from kemo_ros.training import vla_modes
from kemo_ros.training.config import TrainingConfig
from kemo_ros.training.draw import Draw
from kemo_ros.training.job import write_manifest
from kemo_ros.training.optimise import optimise
from kemo_ros.training.vla import loss_of

GPU = torch.cuda.is_available()
PRESET = TrainingConfig.preset("pi05")
IMAGES = np.random.default_rng(0).integers(256, size=(3, 224, 224, 3), dtype=np.uint8)
SEEN = Observation(ROBOT.home, IMAGES, "cover the blocks from left to right, then uncover them")
MODES = {
    "memory": {"mode": "memory"},
    "lora": {"mode": "lora"},
    "full": {"mode": "full"},
    "full+encoder": {"mode": "full", "train_encoder": True},
}


def write_bundle(folder: Path) -> None:
    """With what LeRobot's own, newly built model answers."""
    robot, checkpoint = with_cameras(ROBOT, 224, 224), folder / IN_BUNDLE
    policy = write_checkpoint(checkpoint, "pi05", robot, tiny=False, dtype=torch.bfloat16)
    images = dict(zip(robot.camera_names, IMAGES, strict=True))
    with torch.no_grad():
        answer = lerobot_chunk(
            policy, checkpoint, SEEN.joints, images, SEEN.instruction, noise=noise_of(0, 50)
        )
    np.save(folder / "lerobot.npy", answer)
    width = policy.model.paligemma_with_expert.paligemma.config.text_config.hidden_size
    save_file(PRESET.memory.reader(width, len(IMAGES)).state_dict(), folder / WEIGHTS)
    fields = dict(Bundle.load(checkpoint, robot).manifest) | {"memory": PRESET.memory, "token_width": width}
    del fields["format_version"], fields["sha256"]
    write_manifest(folder, find_family("pi05").files, **fields | {"provenance": {}})


def timed_ms(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Medians. The calls take turns, so that they share whatever else the computer is doing."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            began_s = time.perf_counter()
            call()
            if GPU:
                torch.cuda.synchronize()
            times[name].append(1000 * (time.perf_counter() - began_s))
    return {name: statistics.median(values) for name, values in times.items()}


def row(name: str, ours: float, peer: float, unit: str = "ms") -> dict[str, Any]:
    return {
        "name": name,
        "ours": round(ours, 2),
        "peer": round(peer, 2),
        "ratio": round(peer / ours, 3),
        "unit": unit,
    }


@torch.no_grad()
def speed(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    policy: Any = load_policy(Bundle.load(folder), args.engine)
    model, reader, device = policy.model, policy.model.reader, "cuda" if GPU else "cpu"
    tokens = policy.tokens(IMAGES)
    writer = PRESET.memory.method().writer(lambda _: tokens, len(IMAGES), model.width)
    for step in range(16):
        writer.add(step, IMAGES, SEEN.joints)
    plans, fuse = {}, policy._fuse

    def ours(memory: bool) -> None:
        policy._fuse, recall = (fuse, writer.recall) if memory else (Reader().fuse, Recall((), {}))
        if not memory:  # keep the bank's keys and values, as a run with memory does
            kept, policy._prepared = policy._prepared, (recall, {})
        plans[memory] = policy.plan(SEEN, recall, np.random.default_rng(0)).positions
        if not memory:
            policy._prepared = kept

    def lerobot() -> None:
        pixels = torch.tensor(IMAGES, device=device).permute(0, 3, 1, 2) / 255
        images = dict(zip(model.config.image_features, pixels, strict=True))
        batch = model.preprocess(torch.tensor(SEEN.joints[None]).float(), [SEEN.instruction])
        batch = {key: it.to(device) for key, it in batch.items() if isinstance(it, torch.Tensor)}
        model.positions(
            model.policy.predict_action_chunk(batch | {key: it[None] for key, it in images.items()})
        )

    calls = {"memory": lambda: ours(True), "none": lambda: ours(False), "eager": lerobot}
    if GPU:
        timed_ms(calls, 3)
    times = timed_ms(calls, args.rounds or (100 if GPU else 3))
    if GPU:
        model.model.sample_actions = torch.compile(model.model.sample_actions, mode=model.config.compile_mode)
        timed_ms({"compiled": lerobot}, 3)
        times |= timed_ms({"compiled": lerobot}, 100)
    with torch.autocast(device, torch.bfloat16):
        prepared = reader.prepare(
            {k: torch.tensor(it[None], device=device) for k, it in writer.recall.arrays.items()}
        )
        current = torch.tensor(tokens[None], device=device)
        reading_ms = timed_ms({"": lambda: reader.fuse(current, prepared)}, 9)[""]
    expected = np.load(folder / "lerobot.npy")
    scale = Checkpoint(folder / IN_BUNDLE).statistics("action")
    error = np.abs(plans[False] - expected) / (scale["q99"] - scale["q01"]) * 2
    rows = [
        row(f"pi05-{peer}", times["memory"], times[peer]) for peer in ("eager", "compiled") if peer in times
    ]
    return {
        "rows": rows,
        "engine": policy.engine_name,
        "no_memory_ms": round(times["none"], 2),
        "reading_the_bank_ms": round(reading_ms, 2),
        "normalised_error": {"mean": float(error.mean()), "max": float(error.max())},
    }


def hour(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """A chunk every half second and a keyframe every ten, as fast as they come. Any bundle will do."""
    policy, rng, parts = load_policy(Bundle.load(folder), args.engine), np.random.default_rng(0), []
    writer, seen = policy.writer(np.asarray), policy.blank()
    for part in range(6):
        times, began_s = [], time.process_time()
        for chunk in range(1200 * part, 1200 * part + 1200):
            if chunk % 20 == 0:
                writer.add(chunk, seen.images, seen.joints)
            times.append(timed_ms({"": lambda: policy.plan(seen, writer.recall, rng)}, 1)[""])
        cpu_ms = 1000 * (time.process_time() - began_s) / len(times)
        parts.append(
            {"chunk_ms": round(statistics.median(times), 2), "cpu_ms": round(cpu_ms, 2), "peak_gb": peak_gb()}
        )
    return {"every_ten_minutes": parts}


def peak_gb() -> float:
    peak = (
        torch.cuda.max_memory_reserved() if GPU else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    )
    return round(peak / 1e9, 3)


def training(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    if args.mode:
        return train_briefly(folder, args)
    results = {}
    for mode in MODES:  # each in a process of its own, which may run out of memory
        command = [sys.executable, *sys.argv, "--keep", str(folder), "--mode", mode]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        results[mode] = done.stderr.strip()[-200:] if done.returncode else json.loads(done.stdout)
    return results


def train_briefly(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """The preset's batch, through the loop of `kemo train`. Loading samples is left out."""
    sizes = {
        "batch_size": args.batch_size,
        "micro_batch_size": args.micro_batch_size,
        "precision": "bfloat16",
    }
    config, starts = PRESET.changed({"fine_tuning": MODES[args.mode], "schedule": sizes}), []
    model = find_family("pi05").model()(Checkpoint(folder / IN_BUNDLE))
    model.load_processors()
    model.reader = config.memory.reader(model.width, len(IMAGES))
    vla_modes.prepare(model, config.fine_tuning)
    empty = config.memory.method().writer(np.asarray, len(IMAGES), model.width).recall.arrays
    prompt = model.prompt(model.preprocess(torch.tensor(SEEN.joints[None]).float(), [SEEN.instruction]))

    def batch_of(draw: Draw) -> dict[str, Any]:
        def views(count: int) -> dict[str, np.ndarray]:
            return {str(at): np.repeat(image[None], count, 0) for at, image in enumerate(IMAGES)}

        slots = np.arange(draw.size * len(empty["mask"])).reshape(draw.size, -1)
        return {
            "images": views(draw.size),
            "prompt": {name: np.repeat(it.numpy(), draw.size, 0) for name, it in prompt.items()},
            "memory": {name: np.ones((draw.size, *it.shape), np.float16) for name, it in empty.items()},
            "actions": draw.normal(50, len(SEEN.joints)),
            "valid": np.ones((draw.size, 50)),
            "noise": draw.normal(50, 32),
            "time": draw.uniform(),
            "held": np.arange(50) < draw.integers(10)[:, None],
        } | ({"recalled": views(slots.size), "slots": slots} if config.fine_tuning.train_encoder else {})

    passes, steps = -(-args.batch_size // args.micro_batch_size), args.rounds or 6

    def watched(model: Any, batch: dict[str, Any]) -> torch.Tensor:
        starts.append(time.perf_counter())
        if len(starts) > passes * steps:
            raise KeyboardInterrupt
        return loss_of(model, batch)

    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(dir=folder) as scratch:
        optimise(model, batch_of, watched, config.schedule, Path(scratch, "policy.safetensors"), {})
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    step_s = float(np.median(np.diff(starts[::passes])))
    return {"trained_millions": round(trained / 1e6), "step_s": round(step_s, 2), "peak_gb": peak_gb()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "training", "hour", "write"), nargs="?", default="speed")
    parser.add_argument("--keep", type=Path, help="make the 9 GB model here, or reuse it")
    parser.add_argument("--engine", default="torch-cuda" if GPU else "torch-cpu")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--mode", choices=MODES, help="train in only this one")
    parser.add_argument("--batch-size", type=int, default=PRESET.schedule.batch_size)
    parser.add_argument("--micro-batch-size", type=int, default=PRESET.schedule.micro_batch_size)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        if not (folder / MANIFEST).exists():
            write_bundle(folder)
            gc.collect()
        measure = {"speed": speed, "training": training, "hour": hour}.get(args.what)
        print(json.dumps(measure(folder, args) if measure else {}, indent=None if args.json else 2))


if __name__ == "__main__":
    main()
