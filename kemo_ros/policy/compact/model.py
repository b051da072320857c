"""The compact policy: image tokens, memory, joints and instruction in; a flow-matching action chunk out."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from kemo_ros.memory.reader import Host, Reader
from kemo_ros.policy.compact.instruction import FEATURES
from kemo_ros.policy.compact.vision import WIDTH, CompactEncoder

_GLANCES = 2  # learned attention maps per camera, beside the plain mean
_DENOISING_STEPS = 4
NOISE_DRAWS = 2  # per observation in training, as the context costs far more than the denoiser
_SHARE_AT_REST = 0.2


class _Block(nn.Sequential):
    def __init__(self, hidden: int) -> None:
        super().__init__(
            nn.LayerNorm(hidden), nn.Linear(hidden, 2 * hidden), nn.SiLU(), nn.Linear(2 * hidden, hidden)
        )

    def forward(self, features: Tensor, adapt: Callable[[Tensor], Tensor] = lambda normed: normed) -> Tensor:
        norm, widen, activate, narrow = self
        return features + narrow(activate(widen(adapt(norm(features)))))


class CompactPolicy(nn.Module):
    """Joints and actions are normalised. Flow time runs from 1, pure noise, to 0."""

    def __init__(
        self,
        reader: Reader,
        cameras: int,
        joints: int,
        rows: int,
        delay_rows: int = 0,
        instructed: bool = False,
        hidden: int = 320,
    ) -> None:
        """With `delay_rows`, it learns to continue up to that many committed rows: training-time chunking."""
        super().__init__()
        self._delay_rows, self._instructed = delay_rows, instructed
        self.encoder = CompactEncoder()
        self.reader = reader
        self.glance = nn.Linear(WIDTH, _GLANCES)
        self.from_images = nn.Linear(cameras * (1 + _GLANCES) * WIDTH, hidden)
        self.from_joints = nn.Linear(joints, hidden)
        self.trunk = nn.Sequential(_Block(hidden), _Block(hidden), _Block(hidden))
        self.from_noisy = nn.Linear(rows * joints, hidden, bias=False)
        self.from_time = nn.Linear(2, hidden)
        self.denoiser = nn.Sequential(_Block(hidden), _Block(hidden), nn.Linear(hidden, rows * joints))
        if delay_rows:
            self.from_prefix = nn.Linear(delay_rows * (joints + 1), hidden, bias=False)
        if instructed:
            self.from_instruction = nn.Linear(FEATURES, hidden, bias=False)
        reader.attach(Host(hidden, len(self.trunk), hidden, FEATURES))
        self._remembers = bool(list(reader.parameters()))
        if self._remembers:
            self.from_memory = nn.Linear(cameras * WIDTH, hidden, bias=False)

    def plan(
        self,
        tokens: Tensor,
        joints: Tensor,
        memory: Mapping[str, Tensor],
        noise: Tensor,
        prefix: tuple[Tensor, Tensor] | None = None,
        instruction: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Integrate `noise` (batch, rows, joints) into a chunk of `actions`; and what the reader reports.

        `prefix` is the actions to continue and their weights (batch, rows), as `policy.prefix` makes them.
        """
        (context, _, told), actions = self._context(tokens, joints, memory, instruction), noise
        if prefix and self._delay_rows:
            prefix = prefix[0], (prefix[1] >= 1).float()
            context = context + self._committed(*prefix)
        for remaining in range(_DENOISING_STEPS, 0, -1):
            time = torch.full_like(joints[:, :1], remaining / _DENOISING_STEPS)
            clean = self._clean(context, actions, time)
            if prefix:
                # Inpainting: the next step sees the prefix in its input, and draws the free rows to match.
                clean = clean + self._pull(prefix[0] - clean, prefix[1][..., None])
            # An Euler step along the velocity (actions - clean) / time.
            actions = actions + (clean - actions) / remaining
        return {"actions": actions, **told}

    def loss(
        self,
        tokens: Tensor,
        joints: Tensor,
        memory: Mapping[str, Tensor],
        actions: Tensor,
        valid: Tensor,
        noise: Tensor,
        chances: Tensor,
        instruction: Tensor | None = None,
    ) -> Tensor:
        """Flow-matching loss per sample, over the rows that `valid` (batch, rows) marks.

        `noise` (batch, NOISE_DRAWS, rows, joints) is normal; `chances` (batch, NOISE_DRAWS, 3) is uniform.
        """
        noise, chances = (part.transpose(0, 1).flatten(0, 1) for part in (noise, chances))
        lateness, delay, resting = chances.split(1, -1)
        context, consulted, told = self._context(tokens, joints, self.reader.recollect(memory), instruction)
        own_loss = self.reader.loss(tokens, {**memory, **consulted, **told})
        context = context.repeat(NOISE_DRAWS, 1)
        actions, valid = actions.repeat(NOISE_DRAWS, 1, 1), valid.repeat(NOISE_DRAWS, 1)
        if self._delay_rows:
            delays = (delay * (self._delay_rows + 1)).floor().clamp(max=self._delay_rows)
            # Every episode, and every resumption, starts with nothing committed.
            delays = delays * (resting > _SHARE_AT_REST)
            committed = (torch.arange(actions.shape[1], device=actions.device) < delays).float()
            context, valid = context + self._committed(actions, committed), valid * (1 - committed)
        earliest = 0.8 / _DENOISING_STEPS
        time = earliest + (1 - earliest) * lateness
        noisy = torch.lerp(actions, noise, time[:, :, None])
        # The velocity error times t: without that factor, the easy, nearly clean samples dominate.
        error = (self._clean(context, noisy, time).float() - actions).square().mean(-1)
        return (error * valid).mean(-1).unflatten(0, (NOISE_DRAWS, -1)).mean(0) + own_loss

    def _context(
        self, tokens: Tensor, joints: Tensor, memory: Mapping[str, Tensor], instruction: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor], dict[str, Tensor]]:
        """What the denoiser is given, the reader's own context, and the reader's outputs."""
        reader, prepared = self.reader, self.reader.prepare(memory)
        fused, explained = reader.fuse(tokens, prepared)
        mean, glances = fused.mean(2), self.glance(fused).transpose(-1, -2).softmax(-1) @ fused
        seen = torch.cat([mean[:, :, None], glances], 2).flatten(1)
        features = self.from_images(seen).float() + self.from_joints(joints)
        if self._remembers:
            # What memory added, by a way of its own: in the tokens alone it would blur millimetres.
            features = features + self.from_memory((mean - tokens.mean(2)).flatten(1))
        if instruction is None:
            instruction = joints.new_zeros(len(joints), FEATURES)
        if self._instructed:
            features = features + self.from_instruction(instruction)
        consulted = reader.consult(tokens, prepared, instruction)
        for layer, block in enumerate(self.trunk):
            features = block(features, lambda it, at=layer: reader.adapt(it[:, None], consulted, at)[:, 0])
        return features, consulted, explained | reader.report(features, consulted)

    def _pull(self, gap: Tensor, weights: Tensor) -> Tensor:
        """Towards the prefix. The gap at its last committed row fades out over half a chunk."""
        committed, row = (weights >= 1).float(), torch.arange(gap.shape[1], device=gap.device)[:, None]
        last = committed * (committed.sum(1, keepdim=True) == row + 1)
        # On the rows that it has learned to be given, the denoiser's own output means nothing.
        offset = (gap * last * (row >= self._delay_rows)).sum(1, keepdim=True)
        done = ((1 - committed).cumsum(1) / (gap.shape[1] / 2)).clamp(max=1)
        return weights * gap + (1 - weights) * (1 - done) ** 2 * (1 + 2 * done) * offset

    def _committed(self, actions: Tensor, mask: Tensor) -> Tensor:
        rows = torch.cat([actions, torch.ones_like(actions[..., :1])], -1) * mask[..., None]
        return self.from_prefix(rows[:, : self._delay_rows].flatten(1))

    def _clean(self, context: Tensor, noisy: Tensor, time: Tensor) -> Tensor:
        """Predicting the chunk itself, not the velocity, spares the network from carrying the noise."""
        # Scaled by how much signal it holds, so that pure noise is ignored from the start.
        hint = self.from_noisy(noisy.flatten(1) * (1 - time))
        features = context + hint + self.from_time(torch.cat([time, time * time], -1))
        return self.denoiser(features).reshape(noisy.shape)


MODEL = CompactPolicy
