"""What pi0.5 and SmolVLA share: SigLIP tokens, the memory's reader, then a flow-matching action expert."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from lerobot.policies.common.flow_matching import FlowConvention, make_flow_matching_inputs
from lerobot.policies.common.vla_utils import make_att_2d_masks, pad_vector
from safetensors.torch import save_file
from torch import Tensor, nn

from kemo_ros.memory.reader import Reader
from kemo_ros.policy.lerobot.checkpoint import MODEL, Checkpoint
from kemo_ros.policy.lerobot.flow import Velocity
from kemo_ros.policy.lerobot.model import Pretrained

PROMPT, PROMPT_MASK = "observation.language.tokens", "observation.language.attention_mask"
FARTHEST = 20.0  # in normalised units: LeRobot gives a joint that never moved a scale of 1e-8


class Stream(NamedTuple):
    """Tokens on their way into the backbone or the expert."""

    embeddings: Tensor  # (batch, tokens, width)
    present: Tensor  # (batch, tokens)
    hidden: Tensor  # (batch, tokens): 1 where a block starts that the tokens before it cannot see


def attention_of(*streams: Stream) -> tuple[Tensor, Tensor]:
    """Who may attend to whom (batch, tokens, tokens), and each token's position."""
    present = torch.cat([stream.present for stream in streams], 1)
    hidden = torch.cat([stream.hidden.long() for stream in streams], 1)
    return make_att_2d_masks(present, hidden), present.cumsum(1) - 1


class Sampler(ABC):
    """Runs the backbone once for an observation, and then the expert as often as asked."""

    steps: int
    # The prompt lengths that cover every call, if it only ever queues GPU work and can be a CUDA graph.
    prompt_lengths: Sequence[int] = ()

    def compile(self, compiler: Callable[[Any], Any]) -> None:  # noqa: B027
        """Pass the functions that it calls again and again through `compiler`."""

    @abstractmethod
    def __call__(self, tokens: Tensor, prompt: Mapping[str, Tensor], held: Tensor | None) -> Velocity:
        """`tokens` is (1, cameras, tokens, width). Rows that `held` (1, rows) marks are at time 0."""


class Vision(nn.Module):
    """(n, px, px, 3) RGB from 0 to 255, to (n, tokens, width). A family gives the tower and its projector."""

    def __init__(self, tower: nn.Module, projector: nn.Module) -> None:
        super().__init__()
        self.tower, self.projector = tower, projector

    def forward(self, images: Tensor) -> Tensor:
        pixels = (images.float() / 127.5 - 1).permute(0, 3, 1, 2).to(next(self.tower.parameters()).dtype)
        return self.projector(self.tower(pixel_values=pixels).last_hidden_state)


class Vla(Pretrained, ABC):
    """A memory method reaches it through `reader`.

    Image tokens pass through that today. `prefix` is where a method would add to the prompt, and `velocity`
    and `sampler` are where it would reach the expert.
    """

    HEADS: ClassVar[str]  # a pattern for the modules around the expert, which LoRA trains whole
    LORA_TARGETS: ClassVar[str]
    image_px: int
    width: int

    def __init__(self, checkpoint: Checkpoint, **changes: Any) -> None:
        super().__init__(checkpoint, **changes)
        self.model.requires_grad_(False)
        self.reader = Reader()
        # Text heads never run here. They stay off the GPU, and go back into a saved checkpoint.
        self._text_heads = {}
        for name, module in list(self.policy.named_modules()):
            if name.endswith(".lm_head"):
                self._text_heads[f"{name}.weight"] = module.weight.detach()
                self.policy.set_submodule(name, nn.Identity())
        self._dtypes = {name: tensor.dtype for name, tensor in self.policy.state_dict().items()}

    @property
    def model(self) -> Any:
        return self.policy.model

    @property
    @abstractmethod
    def vision(self) -> Vision: ...

    @property
    @abstractmethod
    def dtype(self) -> torch.dtype:
        """What its backbone computes in."""

    @abstractmethod
    def pad(self, images: Tensor) -> Tensor:
        """(n, 3, height, width) from 0 to 1, resized and padded to a square as in the model's training."""

    @abstractmethod
    def prefix(self, tokens: Tensor, prompt: Mapping[str, Tensor]) -> Stream:
        """Image tokens (batch, cameras, tokens, width), then the instruction and the state."""

    @abstractmethod
    def velocity(self, prefix: Stream, noisy: Tensor, time: Tensor) -> Tensor:
        """One pass over backbone and expert, for training. `time` is (batch,) or (batch, rows)."""

    @abstractmethod
    def sampler(self) -> Sampler:
        """Call once the model is on its device."""

    @abstractmethod
    def checkpoint_activations(self) -> None:
        """Trade computing for memory in training."""

    def prompt(self, batch: Mapping[str, Any], multiple: int = 1) -> dict[str, Tensor]:
        """What `prefix` needs of a preprocessed batch, without the padding beyond a `multiple` of tokens."""
        mask = batch[PROMPT_MASK]
        length = multiple * math.ceil((int(mask.any(0).nonzero().max()) + 1) / multiple)
        return {"ids": batch[PROMPT][:, :length], "mask": mask[:, :length]}

    def squares(self, images: Sequence[Tensor]) -> Tensor:
        """Each camera's (n, height, width, 3) uint8 RGB, as one (n, cameras, px, px, 3) for `encode`."""
        return torch.stack(
            [
                image
                if image.shape[1:3] == (self.image_px, self.image_px)
                else 255 * self.pad(image.permute(0, 3, 1, 2) / 255).permute(0, 2, 3, 1)
                for image in images
            ],
            1,
        )

    def encode(self, squares: Tensor) -> Tensor:
        """(n, cameras, tokens, width)."""
        return self.vision(squares.flatten(0, 1)).unflatten(0, squares.shape[:2]).float()

    def widen(self, actions: Tensor) -> Tensor:
        return pad_vector(actions, self.config.max_action_dim)

    def loss(
        self,
        tokens: Tensor,
        prompt: Mapping[str, Tensor],
        memory: Mapping[str, Tensor],
        actions: Tensor,
        valid: Tensor,
        noise: Tensor,
        time: Tensor,
        held: Tensor | None = None,
    ) -> Tensor:
        """Flow-matching loss per sample, over the rows that `valid` (batch, rows) marks.

        The rows that `held` marks are given clean: training-time chunking.
        """
        actions, valid = self.widen(actions), valid if held is None else valid * ~held
        noisy, wanted, time = make_flow_matching_inputs(
            actions, noise, time, convention=FlowConvention.NOISE_AT_ONE, prefix_mask=held
        )
        velocity = self.velocity(self.prefix(self.reader(tokens, memory), prompt), noisy, time)
        # As in openpi, the padding counts too: left untrained, it would drift while sampling.
        error = (velocity.float() - wanted).square().mean(-1)
        return (error * valid).sum(-1) / valid.sum(-1).clamp(min=1) + self.reader.loss(tokens, memory)

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        """Write a checkpoint that LeRobot loads. `weights` are the policy's, by name."""
        folder.mkdir(parents=True)
        stored = {name: weights[name].to("cpu", dtype).contiguous() for name, dtype in self._dtypes.items()}
        save_file(stored | {name: it.clone() for name, it in self._text_heads.items()}, folder / MODEL)
        self.config.pretrained_path = self.config.pretrained_revision = self.config.repo_id = None
        for part in (self.config, self.pre, self.post):
            part.save_pretrained(folder)


def with_images(tokens: Tensor, rest: Stream) -> Stream:
    """Image tokens ahead of the rest. Missing cameras are left out, which is what masking them comes to."""
    images = tokens.flatten(1, 2)
    present = rest.present.new_ones(images.shape[:2])
    return Stream(
        torch.cat([images.to(rest.embeddings.dtype), rest.embeddings], 1),
        torch.cat([present, rest.present], 1),
        torch.cat([~present, rest.hidden], 1),
    )
