"""The manual's pages and the code in them."""

import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return [code for language, code in FENCE.findall(text) if language in languages]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))
