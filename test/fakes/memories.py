"""Readers with weights that would show a mistake, and recordings whose frames are random tokens."""

import numpy as np
import torch
from fakes.demonstrations import pick_and_place, write_dataset

from kemo_ros.data.dataset import Dataset
from kemo_ros.memory.reader import Host
from kemo_ros.training.histories import Histories, fitted_memory
from kemo_ros.training.samples import Samples

CAMERAS, WIDTH, STEPS = 2, 8, 300
HOST = Host(expert_width=12, expert_layers=2, summary_width=10, instruction_width=5)


@torch.no_grad()
def shaken(module, by=0.1):
    """Away from the zeros and ones that it starts with."""
    for weight in module.parameters():
        weight.add_(by * torch.randn_like(weight))
    return module.eval()


def reader_of(choice, host=HOST, width=WIDTH):
    torch.manual_seed(0)
    reader = choice.reader(width, CAMERAS)
    reader.attach(host)
    return shaken(reader)


class Tokens:
    """Stands in for a FrameCache."""

    shape = (CAMERAS, 4, WIDTH)

    def __init__(self, frames=2 * STEPS):
        self.rows = np.random.default_rng(0).standard_normal((frames, *self.shape)).astype(np.float16)

    def __getitem__(self, frames):
        return self.rows[frames].astype(np.float32)


def two_episodes(root):
    black = lambda *_: np.zeros((64, 64, 3), np.uint8)  # noqa: E731
    write_dataset(root, [pick_and_place(0), pick_and_place(1)], images=black)
    return Samples([Dataset(root)], 0.5, 0.1)


def histories_of(samples, choice, folder, tokens, events=(), delay_s=0.0):
    """The fitted choice, and what it trains on."""
    choice = fitted_memory(choice, samples, [events] * 2)
    return choice, Histories(samples, [events] * 2, tokens, choice.method(), delay_s, folder / "memory")
