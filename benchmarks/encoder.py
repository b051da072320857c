"""Our compiled encoders against torch, on three real cameras and with the same number of threads.

Needs KEMO_TEST_DATA, and fetches the models. The method is in docs/engines.md.
"""

import argparse
import copy
import json
import logging
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import torch
import transformers
from torch import Tensor, nn

from kemo_ros.images import fit_square
from kemo_ros.runtime import dinov2
from kemo_ros.runtime.engines.accuracy import MIN_COSINE, cosines
from kemo_ros.runtime.engines.cuda import gpu
from kemo_ros.runtime.engines.torch_graphs import named
from kemo_ros.runtime.torch_encoder import compile_encoder

CAMERAS = 3
Encode = Callable[[np.ndarray], np.ndarray]


class Siglip(nn.Module):
    """pi0.5's architecture, at a fifth of its size."""

    def __init__(self) -> None:
        super().__init__()
        name = "google/siglip-base-patch16-224"
        self.model = transformers.SiglipVisionModel.from_pretrained(name, vision_use_head=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.model((images.float() / 127.5 - 1).permute(0, 3, 1, 2)).last_hidden_state


class SmolVlm(nn.Module):
    """SmolVLA's SigLIP, with a connector."""

    def __init__(self) -> None:
        super().__init__()
        name = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
        model = transformers.SmolVLMModel.from_pretrained(name, dtype=torch.float32)
        vision = model.vision_model
        self.patches, self.positions = vision.embeddings.patch_embedding, vision.embeddings.position_embedding
        self.layers, self.norm, self.connector = vision.encoder, vision.post_layernorm, model.connector

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches((images.float() / 127.5 - 1).permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)
        return self.connector(self.norm(self.layers(patches + self.positions.weight).last_hidden_state))


# The row's name, the module, its identity and its image size.
MODELS = {
    "dinov2": ("encoder", dinov2.dinov2_module, dinov2.IDENTITY, dinov2.IMAGE_PX),
    "siglip": ("encoder-siglip", Siglip, "siglip-base", 224),
    "smolvlm": ("encoder-smolvlm", SmolVlm, "smolvlm-256m", 512),
}


def footage(size_px: int) -> tuple[np.ndarray, np.ndarray]:
    """DROID: two frames from each of six episodes to compile with, and one from each other to measure on."""
    videos = sorted(Path(os.environ["KEMO_TEST_DATA"]).glob("droid-franka/videos/**/*.mp4"))
    frames = []
    for path in videos:
        with av.open(path) as video:
            decoded = list(video.decode(video=0))
        picked = (decoded[len(decoded) * third // 3] for third in (1, 2))
        frames.append([fit_square(frame.to_ndarray(format="rgb24"), size_px) for frame in picked])
    episodes = np.reshape(frames, (-1, CAMERAS, 2, size_px, size_px, 3)).swapaxes(1, 2)
    return np.concatenate(episodes[::2]), np.ascontiguousarray(episodes[1::2, 0])


def torch_ways(module: nn.Module, device: str, with_best: bool) -> dict[str, Encode]:
    """Each goes from NumPy to NumPy, as ours does."""

    def way(model: Callable[[Tensor], Tensor], reduced: bool) -> Encode:
        def encode(images: np.ndarray) -> np.ndarray:
            with torch.no_grad(), torch.autocast(device, torch.bfloat16, reduced):
                return named(model(torch.from_numpy(images).to(device)))["tokens"].float().cpu().numpy()

        return encode

    module = module.to(device).eval()
    ways = {"eager fp32": way(module, False)}
    if with_best:
        halved = copy.deepcopy(module).bfloat16()
        options = {"freezing": True, "triton.cudagraphs": device == "cuda"}
        ways |= {
            "eager bf16": way(halved, True),
            "compiled bf16": way(torch.compile(halved, options=options), True),
        }
    return ways


def measure(name: str, args: argparse.Namespace) -> list[dict[str, object]]:
    row, module, identity, size_px = MODELS[name]
    samples, frames = footage(size_px)
    encoder = compile_encoder(module, identity, size_px, CAMERAS, args.engine, samples, threads=args.threads)
    ways = {"ours": encoder.tokens, **torch_ways(module(), args.device, not args.eager_only)}
    # Also the warm-up.
    tokens = {way: np.array([encode(images) for images in frames]) for way, encode in ways.items()}
    cosine = {way: float(cosines(tokens[way], tokens["eager fp32"]).mean()) for way in ways}
    assert cosine["ours"] >= MIN_COSINE, cosine
    times_ms: dict[str, list[float]] = {way: [] for way in ways}
    for turn in range(args.rounds):  # in turn, so that a busy moment slows all alike
        for way, encode in ways.items():
            started_s = time.perf_counter()
            encode(frames[turn % len(frames)])
            times_ms[way].append(1000 * (time.perf_counter() - started_s))
    ms = {way: statistics.median(times) for way, times in times_ms.items()}
    print(name, *(f"{way} {value:.1f} ms" for way, value in ms.items()), sep="; ", file=sys.stderr)
    peers = {row: "eager fp32"}
    if not args.eager_only:
        peers[f"{row}-vs-best"] = min((way for way in ways if way != "ours"), key=ms.__getitem__)
    return [
        {
            "name": label,
            "ours": round(ms["ours"], 2),
            "peer": round(ms[way], 2),
            "ratio": round(ms[way] / ms["ours"], 2),
            "unit": "ms",
            "engine": f"{encoder.engine.name}:{encoder.engine.precision}",
            "cosine": round(cosine["ours"], 4),
            "peer_name": f"torch, {way}, on {args.device}",
            "peer_cosine": round(cosine[way], 4),
        }
        for label, way in peers.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["dinov2", "siglip"])
    parser.add_argument("--engine", default="auto")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if gpu() else "cpu", help="torch's"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--eager-only", action="store_true", help="skip torch.compile, which takes minutes")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("kemo_ros").setLevel(logging.INFO)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(args.threads)
    rows = [row for name in args.models for row in measure(name, args)]
    line = "{name:24}{ours:8.1f} ms ({engine}, cosine {cosine}){peer:8.1f} ms ({peer_name}){ratio:6.2f}x"
    print(json.dumps({"rows": rows}) if args.json else "\n".join(line.format(**row) for row in rows))


if __name__ == "__main__":
    main()
