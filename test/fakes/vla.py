"""LeRobot checkpoints with random weights, made by LeRobot itself, with no download."""

import contextlib
import string

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import (
    PreTrainedTokenizerFast,
    SmolVLMConfig,
    SmolVLMImageProcessor,
    SmolVLMProcessor,
    SmolVLMVideoProcessor,
)
from transformers.initialization import no_init_weights

from kemo_ros.robot import Robot

ROBOT = Robot.load()
_IMAGE_TOKENS = {
    "fake_image_token": "<fake_token_around_image>",
    "global_image_token": "<global-img>",
    "image_token": "<image>",
    "end_of_utterance_token": "<end_of_utterance>",
}
_WORDS = ["Task", "State", "Action", "the", "cover", "blocks", "left", "right"]


def tokenizer():
    """Like Gemma's, it gives a token to each word, and to each digit and space of a number."""
    names = ["<pad>", "<unk>", *_IMAGE_TOKENS.values(), *_WORDS, *string.digits, *" \n,:;-"]
    names += [f" {word}" for word in _WORDS]
    words = Tokenizer(models.WordLevel({name: index for index, name in enumerate(names)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Split(Regex(r" ?[A-Za-z]+|[\s\S]"), "isolated")
    return PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", unk_token="<unk>", extra_special_tokens=_IMAGE_TOKENS
    )


def statistics(robot):
    """Each joint's differ, so that a mix-up shows."""
    lower, upper = np.array([(joint.lower, joint.upper) for joint in robot.joints], np.float32).T
    return {
        key: {
            "mean": torch.tensor(lower + (upper - lower) * middle),
            "std": torch.tensor((upper - lower) / 4),
            "q01": torch.tensor(lower + (upper - lower) * (middle - 0.4)),
            "q99": torch.tensor(lower + (upper - lower) * (middle + 0.4)),
        }
        for key, middle in (("observation.state", 0.5), ("action", 0.45))
    }


def _tiny_settings(kind, folder):
    if kind == "act":
        sizes = {"dim_model": 32, "n_heads": 2, "dim_feedforward": 32, "n_encoder_layers": 1}
        return sizes | {"n_vae_encoder_layers": 1, "pretrained_backbone_weights": None}
    if kind == "pi05":
        return {"image_resolution": (56, 56), "num_inference_steps": 5}
    layers = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    text = {
        "num_hidden_layers": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "vocab_size": 64,
        "pad_token_id": 0,
    }
    vision = {"num_hidden_layers": 1, "image_size": 64, "patch_size": 8}
    backbone = SmolVLMConfig(
        text_config=layers | text,
        vision_config=layers | vision,
        scale_factor=2,
        pad_token_id=0,
        image_token_id=4,
    )
    processor = SmolVLMProcessor(SmolVLMImageProcessor(), tokenizer(), SmolVLMVideoProcessor())
    for part in (backbone, processor):
        part.save_pretrained(folder / "smolvlm")
    sizes = {"resize_imgs_with_padding": (64, 64), "num_vlm_layers": 4, "num_steps": 5}
    return sizes | {"vlm_model_name": str(folder / "smolvlm")}


def write_checkpoint(folder, kind, robot=ROBOT, fitted=True, tiny=True, **settings):
    """Returns LeRobot's own policy. One that is not `fitted` has no statistics, like a base model."""
    folder.mkdir(parents=True)
    joints = (len(robot.joints),)
    images = {
        f"observation.images.{it.name}": PolicyFeature(FeatureType.VISUAL, (3, it.height_px, it.width_px))
        for it in robot.cameras
    }
    if tiny:
        settings = {"chunk_size": 12, "n_action_steps": 12} | _tiny_settings(kind, folder) | settings
    if kind == "pi05":
        tokenizer().save_pretrained(folder / "tokenizer")
        settings["text_tokenizer_name"] = str(folder / "tokenizer")
    config = make_policy_config(
        kind,
        device="cpu",
        input_features={"observation.state": PolicyFeature(FeatureType.STATE, joints), **images},
        output_features={"action": PolicyFeature(FeatureType.ACTION, joints)},
        **settings,
    )
    torch.manual_seed(0)
    with contextlib.redirect_stdout(None), contextlib.nullcontext() if kind == "act" else no_init_weights():
        policy = get_policy_class(kind)(config).eval()
    if kind != "act":
        _randomise(policy)
    colours = {"mean": torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1), "std": torch.full((3, 1, 1), 0.25)}
    stats = statistics(robot) | dict.fromkeys(images, colours) if fitted else None
    for part in (policy, *make_pre_post_processors(config, dataset_stats=stats)):
        part.save_pretrained(folder)
    return policy


def with_cameras(robot, width_px, height_px):
    sizes = {"width_px": width_px, "height_px": height_px}
    return robot.model_copy(update={"cameras": tuple(it.model_copy(update=sizes) for it in robot.cameras)})


def lerobot_chunk(policy, folder, joints, images, instruction, **arguments):
    """LeRobot's answer, from its own processors. `images` are uint8 RGB, by camera name."""
    pre, post = make_pre_post_processors(policy.config, folder)
    batch = {
        f"observation.images.{name}": torch.tensor(it).permute(2, 0, 1) / 255 for name, it in images.items()
    }
    batch |= {"observation.state": torch.tensor(joints, dtype=torch.float32), "task": instruction}
    return post(policy.predict_action_chunk(pre(batch), **arguments))[0].numpy()


def noise_of(seed, rows):
    """What our runtime draws from that seed."""
    return torch.from_numpy(np.random.default_rng(seed).standard_normal((1, rows, 32), np.float32))


@torch.no_grad()
def _randomise(policy):
    """LeRobot starts some weights at zero, which would hide a mistake in their use."""
    pool = torch.randn(1_000_003)  # drawing billions afresh would take a minute
    for name, weight in policy.named_parameters():
        start = int(torch.randint(len(pool) // 2, ()))
        scale = 0.1 if weight.ndim == 1 else 0.7 * weight[0].numel() ** -0.5
        for part in weight.view(-1).split(len(pool) - start):
            part.copy_(scale * pool[start : start + len(part)])
        if weight.ndim == 1 and "norm" in name and name.endswith("weight") and "language_model" not in name:
            weight.add_(1)
