"""The script's plan, with each `kemo` command checked by its own parser in place of being run."""

import argparse
import importlib
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from kemo_ros.training.config import TrainingConfig

SCRIPT = Path(__file__).parents[1] / "scripts" / "compare_memories.py"
RESULT = {"pretrain": "weights.safetensors", "train": "manifest.json"}


@pytest.fixture
def compare(monkeypatch, tmp_path):
    def run(*flags, failing=""):
        commands = []

        def kemo(command, stderr, **_):
            name, parser = command[3], argparse.ArgumentParser()
            importlib.import_module(f"kemo_ros.cli.{name}").add_arguments(parser)
            commands.append((name, args := parser.parse_args(command[4:])))
            if name in RESULT and args.out.name == failing:
                print("kemo: the disk is full", file=stderr)
                return subprocess.CompletedProcess(command, 2, "")
            if name in RESULT:
                (args.out / RESULT[name]).mkdir(parents=True)
            return subprocess.CompletedProcess(command, 0, "a table")

        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "run", kemo)
            patch.setattr(sys, "argv", [str(SCRIPT), str(tmp_path / "out"), "--workers", "1", *flags])
            return runpy.run_path(str(SCRIPT))["main"](), commands

    return run


def test_every_method_gets_the_same_data_start_and_budget(compare):
    code, commands = compare("--demos", "60")
    assert code == 0
    base, *methods = (args for name, args in commands if name == "train")
    assert {(args.base, args.batch_size, args.episodes, *args.task) for args in methods} == {
        (base.out, base.batch_size, 60, *base.task)
    }
    assert {args.out.name: args.steps for args in methods if args.steps != 12_000} == {"imprint": 6000}
    presets = [TrainingConfig.read(args.config) for args in methods]
    assert len({repr(preset.memory) for preset in presets}) == 11
    assert (
        len({preset.model_dump_json(exclude={"memory": True, "schedule": {"steps"}}) for preset in presets})
        == 1
    )


def test_it_resumes_where_it_failed_and_keeps_to_its_budget(compare, capsys):
    assert compare("--demos", "1", failing="none-weighted")[0] == 2
    assert "the disk is full" in capsys.readouterr().err
    code, commands = compare("--demos", "1")
    assert (code, [name for name, _ in commands]) == (0, ["train", "eval", "eval", "eval"])
    assert compare("--demos", "2") == (2, [])
    assert "was begun with demos 1" in capsys.readouterr().err
