"""Programs and stores of each release keep working. What is frozen of a release is never edited."""

import json

import pytest

from planstore import PlanChanges, Store, TaskSpec

from support import promises, ralph, released, surface
from support.commands import ROOT
from support.promises import Break
from support.watching import ids

#: Wrong results of a release that an upgrade corrects. Each has its line in CHANGELOG.md.
CORRECTED = {
    "40fc28b": {
        "/worked spawner/task/unmet_dependencies": 0,
        "/worked spawner/runs/0/status": "queued",
    },
}


@pytest.fixture(params=released.RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


def frozen(release, name):
    return json.loads((release / f"{name}.json").read_text())


@pytest.mark.sqlite
def test_what_the_last_manual_showed_is_kept_or_the_changelog_names_it(empty_url, tmp_path):
    (last,) = (path.parent for path in ROOT.glob("tests/frozen/*/surface.json"))
    released.thaw(last, empty_url)
    Store.open(empty_url).close()
    ralph.write(tmp_path / "ralph.db").close()
    current = surface.library() | surface.command_line() | surface.json_keys(empty_url, tmp_path)

    changelog = (ROOT / "CHANGELOG.md").read_text()
    breaks = promises.breaks(frozen(last, "surface"), current)
    assert [each for each in breaks if not promises.is_announced(each, changelog)] == []


@pytest.mark.parametrize(
    ("kind", "old", "new", "is_break"),
    [
        ("parameters of f", "a * b=1", "a c=2 * b=1 d=3", False),
        ("parameters of f", "a * b=1", "a b=1 *", False),
        ("parameters of f", "_ _=1 *", "a b=1 *", False),
        ("parameters of f", "_ _=1 *", "a b=2 *", True),
        ("parameters of f", "a b *", "a b=1 *", False),
        ("parameters of f", "a b *", "b a *", True),
        ("parameters of f", "a b=1 *", "a * b=1", True),
        ("parameters of f", "* b=1", "* b=2", True),
        ("parameters of f", "* b=1", "* renamed=1", True),
        ("parameters of f", "a *", "a * required", True),
        ("members of E", "A=a", "B=b A=a", False),
        ("members of E", "A=a", "A=b", True),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(kind, old, new, is_break):
    assert any(promises.breaks({kind: old.split()}, {kind: new.split()})) == is_break
    assert any(promises.breaks({kind: old.split()}, {}))


@pytest.mark.parametrize(
    ("changelog", "is_announced"),
    [
        ("## 2\n### Breaking\n\n- `claims.next` has\n  no `wait`.", True),
        ("## 2\n### Breaking\n\n- `claims.next` has no wait.", False),
        ("## 2\n### Breaking\n\n- `claims.next` is new.\n- `claims.ask` has no `wait`.", False),
        ("## 2\n### Breaking\n\n### New\n\n- `claims.next` has `wait`.", False),
        ("## 2\n## 1\n### Breaking\n\n- `claims.next` has no `wait`.", False),
    ],
)
def test_a_break_is_announced_by_one_point_of_the_newest_version(changelog, is_announced):
    change = Break("parameters of store.claims.next", "wait=0")
    assert promises.is_announced(change, changelog) == is_announced


def test_no_released_revision_is_edited(release):
    assert frozen(release, "revisions").items() <= released.revision_hashes().items()


def differences(old, new, path=""):
    """Where `new` is not `old`, but for keys that it adds."""
    if isinstance(old, dict):
        for key, value in old.items():
            yield from differences(value, new[key], f"{path}/{key}")
    elif isinstance(old, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}/{index}")
    elif (type(old), old) != (type(new), new):
        yield path, new


@pytest.fixture
def upgraded(release, empty_url, clock):
    released.thaw(release, empty_url)
    with Store.open(empty_url, clock=clock) as store:
        assert store.check() == []
        yield store
        assert store.check() == []


def test_a_released_store_reads_as_it_did(release, upgraded):
    found = dict(differences(frozen(release, "records"), released.read(upgraded)))
    assert found == CORRECTED.get(release.name, {})


def test_a_live_claim_and_its_open_run_carry_on(upgraded):
    (worker,) = upgraded.workers.running()
    (claim,) = upgraded.claims.held(worker.id)
    cursor = upgraded.events.last_id(None)

    run = upgraded.runs.start(claim)
    (step,) = run.open_steps
    assert (run.created, step.stack) == (False, [{"turn": 1}])
    upgraded.steps.transition(claim, step.id, "completed", output="edited")
    upgraded.tasks.approve(claim.plan_id, "whole")
    assert ids(upgraded.claims.complete(claim)) == ["whole"]
    upgraded.claims.complete(upgraded.claims.next(worker.id, claim.plan_id))

    assert upgraded.runs.get(run.id).outputs == {"edit": "edited"}
    assert upgraded.plans.progress(claim.plan_id).done == 2
    assert upgraded.events.after(None, cursor)[0].kind == "task.approved"


def test_a_sync_keeps_what_was_done_by_hand_under_the_release(upgraded):
    plan = upgraded.plans.find(upgraded.projects.list()[0].id, "edited")
    assert not upgraded.plans.sync(plan.id, released.LISTED)

    ticked, first, _, *rest = released.LISTED
    edited = [ticked, first, TaskSpec("second", "Second"), *rest, released.REMOVED]
    changes = upgraded.plans.sync(plan.id, edited)
    assert changes == PlanChanges(changed={"second": ["depends_on"]}, restored=["removed"])
    assert upgraded.plans.sync(plan.id, [ticked]).cancelled == [
        "first",
        "second",
        "removed",
        "appended",
    ]
    assert ids(upgraded.tasks.ready(plan.id)) == ["follow-up"]


def test_a_task_that_a_releases_sync_added_is_the_lists(upgraded):
    plan = upgraded.plans.find(upgraded.projects.list()[0].id, "edited")
    assert upgraded.plans.sync(plan.id, released.LISTED[:-1]).cancelled == ["appended"]
