"""The manual's pages, and the code blocks and tables in each."""

import re

from support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: Their programs need an SDK, so tests/sdks runs them.
SDK_PAGES = [ROOT / f"docs/{name}.md" for name in ("claude", "openai", "pydantic-ai")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def program(page):
    return "\n".join(blocks(page, "python"))


def table(page, heading):
    """The rows, as lists of cells, of the one table whose first column has this heading."""
    (body,) = re.findall(rf"^\| {heading} \|.*\n\|-.*\n((?:\|.*\n)+)", page.read_text(), re.M)
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in body.splitlines()]


def quoted(text):
    """What is in backticks."""
    return re.findall(r"`([^`]+)`", text)
