"""Programs and stores of each release keep working. What is frozen of a release is never edited."""

import json

import pytest

from planstore import PlanChanges, Store, TaskSpec

from support import ralph, released, surface
from support.watching import ids

#: Wrong results of a release that an upgrade corrects. Each has its line in docs/upgrading.md.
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


def test_no_name_parameter_field_value_command_or_flag_is_lost(release):
    current = surface.library() | surface.command_line()
    assert list(surface.breaks(frozen(release, "surface"), current)) == []


@pytest.mark.sqlite
def test_no_json_key_is_lost(release, empty_url, tmp_path):
    released.thaw(release, empty_url)
    Store.open(empty_url).close()
    ralph.write(tmp_path / "ralph.db").close()
    current = surface.json_keys(empty_url, tmp_path)
    assert list(surface.breaks(frozen(release, "json_keys"), current)) == []


@pytest.mark.parametrize(
    ("kind", "old", "new", "is_break"),
    [
        ("parameters of f", "a * b=1", "a c=2 * b=1 d=3", False),
        ("parameters of f", "a * b=1", "a b=1 *", False),
        ("parameters of f", "a b *", "b a *", True),
        ("parameters of f", "a b=1 *", "a * b=1", True),
        ("parameters of f", "* b=1", "* b=2", True),
        ("parameters of f", "* b=1", "* renamed=1", True),
        ("parameters of f", "a *", "a * required", True),
        ("fields of R", "a b", "a b c", False),
        ("fields of R", "a b", "a c b", True),
        ("members of E", "A=a", "B=b A=a", False),
        ("members of E", "A=a", "A=b", True),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(kind, old, new, is_break):
    assert any(surface.breaks({kind: old.split()}, {kind: new.split()})) == is_break
    assert any(surface.breaks({kind: old.split()}, {}))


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
