"""The page for people who come from the two original systems names real calls."""

import re

import pytest

import planstore
from planstore import Store

from support.commands import ROOT
from support.filled import repositories
from support.pages import quoted, table

PAGE = ROOT / "docs/ralph.md"


def test_every_planstore_call_exists():
    mapped = [row[1] for heading in ("In Ralph", "In paraharness") for row in table(PAGE, heading)]
    is_call = re.compile(r"(?!binding|job|worker\.)\w+\.\w+").fullmatch
    assert all(any(map(is_call, quoted(cell))) for cell in mapped)
    prose = re.sub(r"(?s)```.*?```", "", PAGE.read_text())

    with Store.open(":memory:") as store:
        owners = {"planstore": planstore, "Store": Store, "store": store, **repositories(store)}
        for call in filter(is_call, quoted(prose)):
            owner, name = call.split(".")
            assert hasattr(owners[owner], name), call


@pytest.mark.parametrize(
    ("heading", "file", "method"),
    [
        ("In Ralph", "ralph-store-api.txt", r"^func (?:\(s \*Store\) )?(\w+)\("),
        ("In paraharness", "paraharness-ledger-api.txt", r"^(?!close)(\w+)\(\)$"),
    ],
)
def test_every_original_call_is_mapped(shared, heading, file, method):
    reference = (shared / "reference" / file).read_text()
    mapped = {name for row in table(PAGE, heading) for name in quoted(row[0])}
    assert mapped == set(re.findall(method, reference, re.MULTILINE))
