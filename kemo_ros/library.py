"""Keyframe memory for any torch policy. docs/library.md shows it in use."""

import copy
import json
import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from kemo_ros.data.dataset import Dataset
from kemo_ros.errors import FileError, KemoError
from kemo_ros.events.detector import Event
from kemo_ros.events.settings import Calibrated
from kemo_ros.files import staged
from kemo_ros.images import fit_square
from kemo_ros.labelling.signals import signal_names
from kemo_ros.memory.method import MemoryChoice, Method
from kemo_ros.runtime.detection import Detection
from kemo_ros.runtime.encoder import Encoder, Images
from kemo_ros.runtime.keyframes import KeyframeFinder
from kemo_ros.settings import Settings, describe
from kemo_ros.training.batches import to_tensors
from kemo_ros.training.draw import Draw
from kemo_ros.training.frame_cache import FrameCache
from kemo_ros.training.histories import Histories, fitted_memory, memory_frames
from kemo_ros.training.keyframes import find_keyframes
from kemo_ros.training.processes import alone
from kemo_ros.training.samples import Recordings

__all__ = ["Demonstrations", "Episode", "KeyframeMemory"]

_SPARE_EVERY_S = 0.5  # the frames that a method may add to a history as false keyframes
_MAX_DELAY_S = 0.3

Indices = Tensor | np.ndarray | Sequence[int]


class _Description(Settings):
    format_version: Literal[1]
    rate_hz: PositiveFloat
    joints: tuple[str, ...]
    state_joints: PositiveInt  # the rest of `joints` are grippers that only the action holds
    cameras: tuple[str, ...]
    image_px: PositiveInt
    width: PositiveInt
    detector: Calibrated
    memory: MemoryChoice


class _Eyes(Encoder):
    """A user's encoder, as the detector and the writer call one."""

    def __init__(self, module: nn.Module, image_px: int) -> None:
        self.module, self.image_px = module, image_px

    @torch.no_grad()
    def tokens(self, images: Images, out: np.ndarray | None = None) -> np.ndarray:
        weight = next(self.module.parameters(), torch.empty(0))
        pixels = torch.from_numpy(np.asarray(images)).to(weight.device).permute(0, 3, 1, 2) / 255
        tokens = self.module(pixels.to(weight.dtype))
        if not isinstance(tokens, Tensor) or tokens.ndim != 3 or math.sqrt(tokens.shape[1]) % 1:
            given = tuple(tokens.shape) if isinstance(tokens, Tensor) else type(tokens).__name__
            raise KemoError(
                f"the encoder must give (n, tokens, width), a square grid with no class token, not {given}"
            )
        return np.concatenate([tokens.float().cpu().numpy()], out=out)

    def embedding(self, images: Images) -> np.ndarray:
        return self.tokens(images).mean(-2)


def _frozen(encoder: nn.Module) -> nn.Module:
    """A copy, so that remembered tokens keep their meaning however the original goes on training."""
    return copy.deepcopy(encoder).requires_grad_(False).eval()


class KeyframeMemory(nn.Module):
    """Lets a policy's image tokens read its past. Make one with `fit` or `load`."""

    def __init__(self, description: _Description, encoder: nn.Module) -> None:
        super().__init__()
        self._description, self.encoder = description, encoder
        self.rate_hz, self.joints, self.cameras = description.rate_hz, description.joints, description.cameras
        self.reader = description.memory.reader(description.width, len(description.cameras))
        self.reader.to(next(encoder.parameters(), torch.empty(0)).device)

    @classmethod
    def fit(
        cls, dataset: str | Path, encoder: nn.Module, image_px: int, method: str = "kemo", **settings: Any
    ) -> tuple[Self, "Demonstrations"]:
        """Find and encode the keyframes of a LeRobot dataset. `settings` are the method's.

        `encoder` takes (n, 3, image_px, image_px), from 0 to 1, and gives (n, tokens, width).
        """
        try:
            choice = MemoryChoice(name=method, settings=settings)
        except ValidationError as error:
            raise KemoError(describe(error)) from error
        if choice.reader_class().reaches_past_tokens():
            raise KemoError(f"the memory '{method}' reaches past the image tokens, so it needs kemo train")
        source, eyes = Dataset(Path(dataset)), _Eyes(_frozen(encoder), image_px)
        recordings = Recordings([source], _SPARE_EVERY_S)
        width = eyes.warm(1).shape[-1]
        detector, keyframes = find_keyframes([source], "auto", eyes, {})
        if not any(keyframes):
            raise FileError(source.root, "has no keyframes to remember; kemo events shows why")
        description = _Description(
            format_version=1,
            rate_hz=source.rate_hz,
            joints=signal_names(source),
            state_joints=len(source.joint_names),
            cameras=tuple(source.cameras),
            image_px=image_px,
            width=width,
            detector=detector,
            memory=fitted_memory(choice, recordings, keyframes),
        )
        memory = cls(description, eyes.module)
        return memory, Demonstrations(recordings, keyframes, description.memory.method(), eyes)

    def forward(self, tokens: Tensor, recalled: Mapping[str, Tensor]) -> Tensor:
        """(batch, cameras, tokens, width) in and out. `recalled` is from `Demonstrations` or an `Episode`."""
        cameras, width = len(self.cameras), self._description.width
        batch = len(next(iter(recalled.values()), tokens))
        if tokens.ndim != 4 or (len(tokens), tokens.shape[1], tokens.shape[3]) != (batch, cameras, width):
            raise KemoError(f"tokens must be ({batch}, {cameras}, any, {width}), not {tuple(tokens.shape)}")
        return self.reader(tokens, {name: array.to(tokens) for name, array in recalled.items()})

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.eval()
        return self

    def start(self) -> "Episode":
        """An empty memory, for a new episode on the robot."""
        return Episode(self._description, _Eyes(self.encoder, self._description.image_px))

    def save(self, path: str | Path) -> None:
        """One safetensors file: the detector, the settings and the weights."""
        with staged(Path(path)) as draft:
            save_model(self, str(draft), {"kemo_ros": json.dumps(self._description.model_dump())})

    @classmethod
    def load(cls, path: str | Path, encoder: nn.Module) -> Self:
        """`encoder` gives only its layers and its device; the weights are the file's."""
        try:
            with safe_open(path, "pt") as file:
                description = _Description.model_validate_json(file.metadata()["kemo_ros"])
        except FileNotFoundError as error:
            raise FileError(path, "is missing") from error
        except ValidationError as error:
            raise FileError(path, describe(error)) from error
        except (OSError, SafetensorError, KeyError, TypeError) as error:
            raise FileError(path, "is not a saved KeyframeMemory") from error
        memory = cls(description, _frozen(encoder))
        try:
            load_model(memory, path)
        except RuntimeError as error:
            raise FileError(path, "was saved with a different encoder") from error
        return memory.eval()


class Demonstrations:
    """What the robot would have remembered at each recorded frame. It lives in a temporary folder."""

    def __init__(
        self, recordings: Recordings, keyframes: Sequence[Sequence[Event[int]]], method: Method, eyes: _Eyes
    ) -> None:
        self._spans = {span.episode.index: span for span in recordings.spans}
        self.keyframes = {
            index: [event.step for event in events]
            for index, events in zip(self._spans, keyframes, strict=True)
        }
        self._folder = tempfile.TemporaryDirectory(prefix="kemo_ros-")
        folder, frames = Path(self._folder.name), memory_frames(recordings, keyframes, method)

        def encode(images: np.ndarray) -> np.ndarray:
            return np.array([eyes.tokens(frame) for frame in images])

        with alone():
            tokens = FrameCache(folder / "keyframes", recordings, frames, eyes.image_px, encode)
            self._histories = Histories(
                recordings, keyframes, tokens, method, _MAX_DELAY_S, folder / "memory"
            )

    def at(self, episode_index: Indices, frame_index: Indices) -> dict[str, Tensor]:
        """For a batch, as LeRobot numbers its samples. Keyframes come a little late, as they do live."""
        frames = self._frames(episode_index, frame_index)
        draw = Draw((int(torch.randint(2**62, ())),), range(len(frames)))
        return to_tensors(self._histories.batch(frames, draw)["memory"])

    def weights(self, episode_index: Indices, frame_index: Indices) -> Tensor:
        """How much each sample should count in the loss: with `kemo`, more near a keyframe."""
        return torch.from_numpy(self._histories.weights[self._frames(episode_index, frame_index)])

    def _frames(self, episode_index: Indices, frame_index: Indices) -> np.ndarray:
        frames = []
        episodes, steps = (torch.as_tensor(part).flatten().tolist() for part in (episode_index, frame_index))
        if len(episodes) != len(steps):
            raise KemoError(f"got {len(episodes)} episode indices for {len(steps)} frame indices")
        for episode, step in zip(episodes, steps, strict=True):
            span = self._spans.get(episode)
            if not span or not 0 <= step < span.episode.length:
                raise KemoError(f"the dataset has no frame {step} in episode {episode}")
            frames.append(span.start + step)
        return np.array(frames)


class Episode:
    """One episode's memory on the robot."""

    def __init__(self, description: _Description, eyes: _Eyes) -> None:
        self._description, method = description, description.memory.method()
        detection = Detection(description.detector, description.rate_hz, description.joints, eyes)
        self._finder: KeyframeFinder[Images] = KeyframeFinder(detection, method, np.asarray)
        self._writer = method.writer(eyes.tokens, len(description.cameras), description.width)

    @property
    def keyframes(self) -> tuple[int, ...]:
        """The steps that it remembers, oldest first."""
        return self._writer.recall.keyframe_ids

    def step(self, joints: ArrayLike, images: Sequence[ArrayLike]) -> dict[str, Tensor]:
        """Call it at every step of the dataset's rate, whether or not the policy runs. Gives a batch of one.

        `joints` are in the dataset's units. `images` are (height, width, 3) uint8 RGB, one for each camera.
        """
        described, values = self._description, np.array(joints, np.float64)
        pictures = [np.asarray(image) for image in images]
        if values.shape != (len(described.joints),) or not np.isfinite(values).all():
            raise KemoError(
                f"expected a finite value for each of {', '.join(described.joints)}; got {values}"
            )
        if len(pictures) != len(described.cameras) or any(
            image.dtype != np.uint8 or image.shape[2:] != (3,) for image in pictures
        ):
            given = ", ".join(f"{image.shape} {image.dtype}" for image in pictures)
            raise KemoError(
                f"expected (height, width, 3) uint8 for each of {described.cameras}; got {given:.200}"
            )
        # Resizing copies, so a camera's driver may reuse its buffer while the detector holds the frame.
        frame = np.array([fit_square(image, described.image_px) for image in pictures])
        for keyframe in self._finder.push(values, frame)[1]:
            replace(keyframe, joints=keyframe.joints[: described.state_joints]).write_to(self._writer)
        return {name: torch.tensor(array)[None] for name, array in self._writer.recall.arrays.items()}
