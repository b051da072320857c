"""A LeRobot policy with its own pre- and post-processing. Every weight comes from the checkpoint."""

import contextlib
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers.initialization import no_init_weights

from kemo_ros.errors import FileError, KemoError
from kemo_ros.policy.lerobot.checkpoint import ACTION, CONFIG, PREPROCESSOR, STATE, Checkpoint

# What would download weights that the checkpoint replaces, or do a job that is ours.
_SWITCHED_OFF = {
    "pretrained_backbone_weights": None,
    "load_vlm_weights": False,
    "compile_model": False,
    "gradient_checkpointing": False,
    "rtc_config": None,
    "temporal_ensemble_coeff": None,
}


@contextlib.contextmanager
def loading(path: Path) -> Iterator[None]:
    """Silence LeRobot's chatter, which would spoil `--json`, and give its errors as one line."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(None), warnings.catch_warnings(action="ignore"):
            yield
    except (KemoError, ModuleNotFoundError, MemoryError):
        raise
    except Exception as error:  # LeRobot, transformers and the hub share no base class
        raise FileError(path, f"does not load in LeRobot: {' '.join(str(error).split()):.400}") from error
    finally:
        logging.disable(before)


class Pretrained(nn.Module):
    """`changes` override fields of the checkpoint's config."""

    def __init__(self, checkpoint: Checkpoint, **changes: Any) -> None:
        super().__init__()
        self.checkpoint, base = checkpoint, checkpoint.adapted
        with loading(checkpoint.folder / CONFIG):
            self.config = PreTrainedConfig.from_pretrained(checkpoint.folder)
            for name, value in (_SWITCHED_OFF | {"device": "cpu", "use_peft": False} | changes).items():
                if hasattr(self.config, name):
                    setattr(self.config, name, value)
            with no_init_weights():
                self.policy = get_policy_class(self.config.type)(self.config)
        self._fill((base or checkpoint).weights)
        if base:
            self._merge_adapter()
        self.eval()

    def converted(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """The files' weights, named as the policy has them."""
        return weights

    def load_processors(self) -> None:
        """The checkpoint's own. They run on the CPU, wherever the policy is."""
        on_cpu = {"device_processor": {"device": "cpu"}}
        with loading(self.checkpoint.folder / PREPROCESSOR):
            self.pre, self.post = make_pre_post_processors(
                self.config, self.checkpoint.folder, preprocessor_overrides=on_cpu
            )

    def preprocess(
        self,
        joints: Tensor,
        instructions: Sequence[str],
        positions: Tensor | None = None,
        images: Mapping[str, Tensor] | None = None,
    ) -> dict[str, Any]:
        """A batch as the policy takes it. `positions` become actions, relative to `joints` if need be."""
        batch = {STATE: joints, "task": list(instructions), ACTION: positions, **(images or {})}
        return self.pre(batch)

    def positions(self, actions: Tensor) -> Tensor:
        """Undoes the last `preprocess`."""
        return self.post(actions.float().cpu())

    def _fill(self, files: Sequence[Path]) -> None:
        """LeRobot's own loaders leave a model random when its weights are missing or do not match."""
        with loading(files[0]):
            weights = self.converted({name: it for file in files for name, it in load_file(file).items()})
            result = self.policy.load_state_dict(weights, strict=False)
        own, absent = self.policy.state_dict(), set(result.missing_keys)
        filled = {tensor.data_ptr() for name, tensor in own.items() if name not in absent}
        if missing := [name for name in result.missing_keys if own[name].data_ptr() not in filled]:
            raise FileError(files[0], f"lacks {len(missing)} of the model's weights, such as {missing[0]}")
        if extra := result.unexpected_keys:
            raise FileError(files[0], f"has {len(extra)} weights that the model lacks, such as {extra[0]}")

    def _merge_adapter(self) -> None:
        from peft import PeftModel

        with loading(self.checkpoint.weights[0]), torch.no_grad():
            warnings.filterwarnings("error", ".*missing adapter keys")
            self.policy = PeftModel.from_pretrained(self.policy, self.checkpoint.folder).merge_and_unload()


MODEL = Pretrained
