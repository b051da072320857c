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

from kemo_ros.errors import KemoError
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.memory.reader import Host, Reader, Tensors
from kemo_ros.policy.lerobot.checkpoint import MODEL, Checkpoint
from kemo_ros.policy.lerobot.flow import Velocity
from kemo_ros.policy.lerobot.model import Pretrained

PROMPT, PROMPT_MASK = "observation.language.tokens", "observation.language.attention_mask"
FARTHEST = 20.0  # in normalised units: LeRobot gives a joint that never moved a scale of 1e-8

Adapt = Callable[[Tensor, int], Tensor]  # `Reader.adapt`, with its context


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
    def __call__(
        self, tokens: Tensor, prompt: Mapping[str, Tensor], held: Tensor | None, adapt: Adapt | None
    ) -> tuple[Velocity, Tensor | None]:
        """`tokens` is (1, cameras, tokens, width). Rows that `held` (1, rows) marks are at time 0.

        Also gives the summary, if the reader takes one.
        """


class Vision(nn.Module):
    """(n, px, px, 3) RGB from 0 to 255, to (n, tokens, width). A family gives the tower and its projector."""

    def __init__(self, tower: nn.Module, projector: nn.Module) -> None:
        super().__init__()
        self.tower, self.projector = tower, projector

    def forward(self, images: Tensor) -> Tensor:
        return self.projector(self.tower(pixel_values=self._pixels(images)).last_hidden_state)

    def patches(self, images: Tensor) -> Tensor:
        """What the tower's first layer is given."""
        return self.tower.get_submodule("embeddings")(self._pixels(images))

    def _pixels(self, images: Tensor) -> Tensor:
        return (images.float() / 127.5 - 1).permute(0, 3, 1, 2).to(next(self.tower.parameters()).dtype)


class Vla(Pretrained, ABC):
    """A memory method reaches it through `reader`, which `remember` sets."""

    HEADS: ClassVar[str]  # a pattern for the modules around the expert, which LoRA trains whole
    LORA_TARGETS: ClassVar[str]
    image_px: int
    width: int

    def __init__(self, checkpoint: Checkpoint, **changes: Any) -> None:
        super().__init__(checkpoint, **changes)
        self.model.requires_grad_(False)
        self.reader, self.lends_tower = Reader(), False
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
    def velocity(
        self, prefix: Stream, noisy: Tensor, time: Tensor, adapt: Adapt | None
    ) -> tuple[Tensor, Tensor | None]:
        """One pass over backbone and expert, for training. `time` is (batch,) or (batch, rows).

        Also gives the summary, if the reader takes one: the final state of the prefix's last token.
        """

    @abstractmethod
    def sampler(self) -> Sampler:
        """Call once the model is on its device."""

    @abstractmethod
    def checkpoint_activations(self) -> None:
        """Trade computing for memory in training."""

    def host(self, with_tower: bool) -> Host | None:
        """None for a family that offers nothing but its image tokens."""
        return None

    def gist(self, prompt: Mapping[str, Tensor]) -> Tensor:
        """(batch, width): the prompt as one vector, for a family that is a `host`."""
        raise NotImplementedError

    @property
    def token_width(self) -> int:
        """Of `encode`."""
        tower: Any = self.vision.tower
        return tower.config.hidden_size if self.lends_tower else self.width

    def remember(self, memory: MemoryChoice, cameras: int) -> None:
        """Give it a new reader."""
        reader, self.lends_tower = memory.reader_class(), memory.method().takes_tower()
        host = self.host(self.lends_tower)
        if not host and reader.reaches_past_tokens():
            raise KemoError(f"the memory '{memory.name}' works with the compact policy and pi05 only")
        self.reader = memory.reader(self.token_width, cameras)
        if host:
            self.reader.attach(host)

    def consult(self, tokens: Tensor, prepared: Tensors, prompt: Tensors) -> tuple[Tensors, Adapt | None]:
        """The reader's context; and how it adapts the expert, if it does."""
        reader = self.reader
        if not reader.reaches_past_tokens():
            return prepared, None
        context = reader.consult(tokens, prepared, self.gist(prompt))
        return context, (
            lambda features, layer: reader.adapt(features, context, layer)
        ) if reader.adapts else None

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
        """(n, cameras, tokens, width). A reader that runs the tower itself is given bare patches."""
        encode = self.vision.patches if self.lends_tower else self.vision
        return encode(squares.flatten(0, 1)).unflatten(0, squares.shape[:2]).float()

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
        reader = self.reader
        prepared = reader.prepare(reader.recollect(memory))
        context, adapt = self.consult(tokens, prepared, prompt)
        fused, told = reader.fuse(tokens, prepared)
        velocity, summary = self.velocity(self.prefix(fused, prompt), noisy, time, adapt)
        own_loss = reader.loss(tokens, {**memory, **context, **told, **reader.report(summary, context)})
        # As in openpi, the padding counts too: left untrained, it would drift while sampling.
        error = (velocity.float() - wanted).square().mean(-1)
        return (error * valid).sum(-1) / valid.sum(-1).clamp(min=1) + own_loss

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


def last_present(states: Tensor, present: Tensor) -> Tensor:
    """(batch, width), of (batch, tokens, width)."""
    return states.take_along_dim(present.cumsum(1).argmax(1)[:, None, None], 1)[:, 0]
