"""Locates the pages of the manual, and splits them into fenced blocks and prose."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(DOCS.glob("**/*.md")),
    *sorted(ROOT.glob("deploy/**/*.md")),
]
FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```$", re.S | re.M)


def get_page_name(page):
    return page.relative_to(ROOT).as_posix()


def list_fenced_blocks(page):
    """Return (language, text) for each fenced block, with continuation lines joined."""
    matches = FENCE.findall(page.read_text("utf-8"))
    return [(language, textwrap.dedent(text).replace("\\\n", " ")) for language, text in matches]


def list_code_blocks(page, language):
    """Return the text of each fenced block in `language`."""
    return [text for block_language, text in list_fenced_blocks(page) if block_language == language]


def read_prose(page):
    """Return the text of `page` without its fenced blocks."""
    return FENCE.sub("", page.read_text("utf-8"))
