"""Input past a limit is refused in one line, by a process that may not use much memory."""

import shlex
import subprocess
import sys

import pytest

from planstore import InvalidInput, TaskSpec
from planstore.records import validation
from planstore.testing import ClaimFactory

pytestmark = pytest.mark.sqlite

#: Just under the longest text, of the JSON that takes the most memory.
NESTED_LISTS = """printf '{"a":['; yes '[[[[[[[[]]]]]]]],' | tr -d '\\n' | head -c 33000000"""
ENDLESS = "tr '\\0' x < /dev/zero"


@pytest.mark.parametrize(
    ("source", "command", "cause"),
    [
        (NESTED_LISTS, "task done --evidence -", "2,000,000 values"),
        (ENDLESS, "task fail -", "longer than"),
        (ENDLESS, "mcp", "a message of over"),
        (NESTED_LISTS, "plan import -", "2,000,000 values"),
        ("yes -- '- Do it' | head -c 5000000", "plan import -", "4,194,304 characters"),
        (f"yes -- '{'- ' * 40}a' | head -c 4000000", "plan import -", "too many items"),
        (ENDLESS, "plan import -", "32 MiB"),
    ],
    ids=["evidence", "reason", "mcp", "json plan", "long plan", "nested plan", "endless plan"],
)
@pytest.mark.slow
def test_the_command_refuses_it_and_the_claim_stays(store, url, tmp_path, source, command, cause):
    claim = ClaimFactory()
    planstore = shlex.join([sys.executable, "-m", "planstore", "--db", url])
    script = (
        f"ulimit -v 1500000; ({source}) 2>&- | PLANSTORE_CLAIM={claim.token} {planstore} {command}"
    )
    done = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True, text=True)

    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (1, True), line
    assert store.claims.check(claim)


def test_commas_and_brackets_in_text_are_no_values():
    source = '["\\"' + "[{," * validation.MAX_JSON_VALUES + '"]'
    assert validation.json_text(source, "it") == source


def test_specs_cannot_multiply_one_value(store, plan, monkeypatch):
    monkeypatch.setattr("planstore.core.tasks.specs.MAX_TOTAL_LENGTH", 10_000)
    monkeypatch.setattr("planstore.core.tasks.specs.MAX_TOTAL_NAMES", 1000)
    names = [f"{n}" for n in range(50)]
    for shared in ({"input": {"a": "x" * 200}}, {"depends_on": names}, {"requires": names}):
        with pytest.raises(InvalidInput, match="in all"):
            store.plans.sync(plan, [TaskSpec(f"t{n}", "Work", **shared) for n in range(100)])


def test_json_has_a_most_values(store):
    with pytest.raises(InvalidInput, match="2,000,000 values"):
        store.claims.complete(ClaimFactory(), [[0] * 1000] * 2001)
