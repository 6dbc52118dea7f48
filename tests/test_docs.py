"""Each page's Python blocks run, in order, as one program."""

import inspect
import re

import pytest

import planstore
from planstore import Store
from planstore.models import Base

from support.commands import ROOT, python
from support.filled import repositories
from support.pages import PAGES, SDK_PAGES, blocks, program

RUNNABLE = [page for page in PAGES if program(page) and page not in SDK_PAGES]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_code_runs(run_module, page, tmp_path):
    (tmp_path / "page.py").write_text(program(page))
    place = {"cwd": tmp_path, "PLANSTORE_URL": tmp_path / "store.db"}
    if "def test_" in program(page):  # A fork would start in the middle of this run of pytest.
        done = python("-m", "pytest", "page.py", **place)
    else:
        done = run_module("page", **place)
    assert done.stderr == ""


@pytest.mark.slow
def test_the_readmes_ini_migrates_and_its_test_passes(run_module, tmp_path):
    (tmp_path / "alembic.ini").write_text(*blocks(ROOT / "README.md", "ini"))
    run_module("alembic", "upgrade", "head", cwd=tmp_path)
    Store.open(tmp_path / "agents.db", migrate=False).close()

    (tmp_path / "test_it.py").write_text(*blocks(ROOT / "README.md", "py"))
    assert "1 passed" in python("-m", "pytest", cwd=tmp_path).stdout


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^):#]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        text = target.read_text(errors="replace")  # It may be a picture.
        headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings)]


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    contents = readme.read_text().split("## Manual")[1]
    assert [page.name for page in others if f"(docs/{page.name})" not in contents] == []


def listed_in_the_row_of(name):
    rows = (ROOT / "docs/models.md").read_text().splitlines()
    (row,) = (row for row in rows if row.startswith(f"| `{name}` |"))
    return set(re.findall(r"`(\w+)`", row.split("|", 2)[2]))


def test_every_call_and_column_is_listed():
    with Store.open(":memory:") as store:
        nouns = {f"store.{n}": each for n, each in repositories(store).items()}
        for name, owner in {"store": store, "planstore": planstore, **nouns}.items():
            calls = {n for n, _ in inspect.getmembers(owner, inspect.isroutine) if n[0] != "_"}
            assert listed_in_the_row_of(name) == calls - {"import_module"}
    for mapper in Base.registry.mappers:
        assert listed_in_the_row_of(mapper.class_.__name__) == set(mapper.column_attrs.keys())
