"""What `RunSession` keeps, and for whom."""

from asyncio import run

import pytest

from planstore import ClaimLost, InvalidInput, InvalidState, WireFrame
from planstore.integrations.openai import RunSession

from support.filled import rows

YES, NO, WHY = ({"role": "user", "content": word} for word in ("Yes", "No", "Why\x00"))


def test_items_are_kept_in_order_across_claims_and_apart_by_session(store, claim, next_attempt):
    first = RunSession(store, claim)
    for items in ([YES], [YES], [], [NO, WHY]):
        run(first.add_items(items))
    run(RunSession(store, claim, "reviewer").add_items([NO]))

    second = RunSession(store, claim := next_attempt(claim))
    assert run(second.get_items()) == run(second.get_items(2**40)) == [YES, YES, NO, WHY]
    assert [run(second.get_items(limit)) for limit in (2, 0)] == [[NO, WHY], []]
    assert run(second.pop_item()) == WHY
    run(second.add_items([YES]))
    assert run(second.get_items(2)) == [NO, YES]

    run(second.clear_session())
    assert (run(second.get_items()), run(second.pop_item())) == ([], None)
    assert len(rows(store)["planstore_wire_frames"]) == 1
    reviewer = RunSession(store, claim, "reviewer")
    assert [run(reviewer.pop_item()), run(reviewer.pop_item())] == [NO, None]


def test_a_refused_call_changes_nothing(store, claim):
    session = RunSession(store, claim)
    run(session.add_items([YES]))
    (leaf,) = store.frames.leaves(store.runs.start(claim).id)
    store.frames.append(claim, WireFrame("ours", leaf, "vendor", b"", None))

    def assert_refused(error, *calls):
        before = rows(store)
        for call in calls:
            with pytest.raises(error):
                run(call)
        assert rows(store) == before

    bad_items = [[NO, "No"], [NO, {"content": {1}}], NO]
    assert_refused(InvalidInput, session.get_items(-1), *map(session.add_items, bad_items))
    assert_refused(InvalidState, session.pop_item(), session.clear_session())
    store.claims.release(claim)
    assert_refused(ClaimLost, session.add_items([NO]), session.pop_item(), session.clear_session())
