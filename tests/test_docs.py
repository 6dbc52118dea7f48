"""Each page's Python blocks run, in order, as one program."""

import re

import pytest

from planstore import EventKind, WaitReason

from support.commands import ROOT, python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def program(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )


@pytest.mark.parametrize("page", list(filter(program, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(program(page))
    runner = ["-m", "pytest"] if "def test_" in program(page) else []
    done = python(*runner, "page.py", cwd=tmp_path, PLANSTORE_URL=tmp_path / "store.db")
    assert done.stderr == ""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]+)#?([^)]*)\)", page.read_text()):
        target = page.parent / path
        headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings)]


@pytest.mark.parametrize(("page", "kinds"), [("events.md", EventKind), ("limits.md", WaitReason)])
def test_every_kind_is_listed(page, kinds):
    text = (ROOT / "docs" / page).read_text()
    assert [kind for kind in kinds if f"`{kind}`" not in text] == []
