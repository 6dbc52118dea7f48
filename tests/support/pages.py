"""The manual's pages, and the program in each."""

import re

from support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: Their programs need an SDK, so tests/sdks runs them.
SDK_PAGES = [ROOT / "docs/claude.md", ROOT / "docs/openai.md"]


def program(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )
