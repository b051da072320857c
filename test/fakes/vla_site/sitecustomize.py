"""LeRobot hard-codes pi0.5's sizes. With this folder on PYTHONPATH, every process builds a tiny one."""

import importlib.machinery
import sys

MODULE = "lerobot.policies.pi05.modeling_pi05"


def shrink(module):
    paligemma, expert = module.PaliGemmaForConditionalGenerationWithPiGemma, module.PiGemmaForCausalLM

    def tiny_paligemma(config):
        vision, config.text_config.vocab_size = config.vision_config, 64
        vision.hidden_size, vision.intermediate_size, vision.projection_dim = 32, 64, 64
        vision.num_hidden_layers, vision.num_attention_heads = 1, 2
        return paligemma(config)

    def tiny_expert(config):
        config.vocab_size = 64
        return expert(config)

    module.PaliGemmaForConditionalGenerationWithPiGemma, module.PiGemmaForCausalLM = (
        tiny_paligemma,
        tiny_expert,
    )
    module.get_gemma_config = lambda name: module.GemmaConfig(
        64 if name == "gemma_2b" else 48, 2, 128, 8, 1, 8
    )


class Finder:
    """Importing LeRobot takes seconds, so it is left to the one node that does."""

    def find_spec(self, name, path, target=None):
        if name != MODULE:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), shrink(module))
        return spec


if MODULE in sys.modules:
    shrink(sys.modules[MODULE])
else:
    sys.meta_path.insert(0, Finder())
