"""The Python blocks of the SDKs' pages run, in order, as one program."""

import pytest

from planstore import Store

from support.commands import python
from support.pages import SDK_PAGES, program


@pytest.mark.parametrize("page", SDK_PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_its_one_answer_is_charged(page, api, tmp_path):
    (tmp_path / "page.py").write_text(program(page))
    done = python("page.py", cwd=tmp_path, PLANSTORE_URL=tmp_path / "store.db")
    assert (done.stderr, api.answered) == ("", [1])
    with Store.open(tmp_path / "store.db") as store:
        (total,) = store.spend.summary(*store.projects.list()).values()
    assert (total.charges, total.unpriced, total.output_tokens) == (1, 0, 50)
