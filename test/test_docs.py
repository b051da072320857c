"""What the docs tell a user to type or follow is still there. nodes/test_tour.py runs a day's commands."""

import re
import shlex
from pathlib import Path

import pytest

from kemo_ros.cli.main import parse
from kemo_ros.nodes.options import NAMES

ROOT = Path(__file__).parents[1]
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.stem
)


def commands(page):
    """Indented lines as words, without what explains them or sets them off."""
    for line in re.findall(r"^ {4,}(\S.*)$", page.read_text().replace("\\\n", " "), re.MULTILINE):
        command = re.search(
            r"(?:^|robot |-m )((?:kemo|make|ros2 launch|python (?:scr|ben)\w+/\S+) .*)", line + " "
        )
        if command and "[" not in line:  # a synopsis
            yield shlex.split(re.split(r" {3,}| #| &", command[1])[0])


@PAGES
def test_commands_take_the_flags_that_are_shown(page):
    for program, *words in commands(page):
        if program == "kemo":
            parse(words[0], words[1:])
        elif program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "ros2":
            assert (ROOT / "launch" / words[2]).is_file()
            assert {word.partition(":=")[0] for word in words[3:]} <= {*NAMES[words[2].partition(".")[0]]}
        else:
            source = (ROOT / words[0]).read_text()
            assert [word for word in words if word.startswith("--") and f'"{word}"' not in source] == []


@PAGES
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
