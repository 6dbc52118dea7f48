"""Transcripts."""

import pytest
from sqlalchemy import insert

from planstore import FrameNotFound, InvalidInput, InvalidState, Store, WireFrame, models
from planstore.testing import ClaimFactory, RunFactory

from support.processes import race
from support.watching import statements


def frame(id, parent_id=None, raw=b"raw", text="text"):
    return WireFrame(id, parent_id, "vendor", raw, {"text": text}, prefix_digest="digest")


@pytest.fixture
def claim(store):
    claim = ClaimFactory()
    RunFactory(claim=claim, id="run")
    return claim


def test_frames_form_a_tree(store, claim):
    frames = [frame("root", raw=bytes(range(256))), frame("a", "root", raw=b""), frame("b", "root")]
    for each in frames:
        store.frames.append(claim, each)
    assert store.frames.chain("run", "a") == frames[:2]
    assert store.frames.leaves("run") == ["a", "b"]


def test_a_broken_chain_is_refused(store, claim):
    for broken in (frame("m", "missing"), frame("m", "m"), frame("m", raw="text")):
        with pytest.raises(InvalidInput):
            store.frames.append(claim, broken)
    with pytest.raises(FrameNotFound):
        store.frames.chain("run", "m")
    with pytest.raises(FrameNotFound):
        store.frames.replace(claim, frame("m"))
    with pytest.raises(FrameNotFound):
        store.frames.tombstone(claim, "m", "call", "gone")


def test_replacing_keeps_the_parent_and_tombstones_and_a_late_repeat_undoes_nothing(store, claim):
    store.frames.append(claim, frame("root"))
    store.frames.append(claim, frame("m", "root"))
    store.frames.tombstone(claim, "m", "call", "gone")
    store.frames.replace(claim, frame("m", None, b"new", "new"))
    store.frames.append(claim, frame("m", "root"))

    _, stored = store.frames.chain("run", "m")
    assert (stored.parent_id, stored.raw, stored.canonical) == ("root", b"new", {"text": "new"})
    assert stored.tombstones == {"call": "gone"}
    with pytest.raises(InvalidState, match="differs"):
        store.frames.append(claim, frame("m", "root", b"other"))


def test_racing_tombstones_all_stay(store, url, claim):
    store.frames.append(claim, frame("m"))

    def mark(number, go):
        with Store.open(url) as mine:
            go()
            mine.frames.tombstone(claim.token, "m", f"call-{number}", "gone")

    race(4, mark)
    assert len(store.frames.chain("run", "m")[0].tombstones) == 4


def test_compacting_drops_only_a_finished_runs_bytes(store, claim):
    store.frames.append(claim, frame("m"))
    store.frames.tombstone(claim, "m", "call", "gone")
    with pytest.raises(InvalidState, match="finished"):
        store.runs.compact("run")
    store.runs.finish(claim, "done")
    store.runs.start(claim, run_id="newer")
    store.frames.append(claim, frame("m"))

    assert [store.runs.compact("run") for _ in range(2)] == [1, 0]
    (old,) = store.frames.chain("run", "m")
    assert (old.compacted, old.raw, old.canonical) == (True, b"", {"text": "text"})
    assert old.tombstones == {"call": "gone"}
    assert store.runs.get("run").compacted
    assert store.frames.chain("newer", "m") == [frame("m")]


def test_a_long_chain_is_read_in_one_query(store):
    run = RunFactory()
    same = {"run_pk": run.pk, "vendor": "vendor", "raw": b""}
    rows = [same | {"message_id": f"{n}", "parent_id": f"{n - 1}"} for n in range(10_000)]
    rows[0]["parent_id"] = None
    with store.engine.begin() as connection:
        connection.execute(insert(models.WireFrame), rows)

    with statements(store) as seen:
        chain = store.frames.chain(run.id, "9999")
    assert [each.message_id for each in chain] == [row["message_id"] for row in rows]
    assert len(seen) == 1


def test_a_frame_of_16_mib_is_fine(store, claim):
    large = frame("m", raw=b"\x00\xff" * 2**23, text="é" * 2**23)
    store.frames.append(claim, large)
    assert store.frames.chain("run", "m") == [large]


@pytest.mark.sqlite
def test_a_transcript_grows_with_its_length(store, claim, tmp_path):
    step, sizes = store.steps.start(claim, "chat"), {}
    for turn in range(1001):
        if turn in (0, 100, 1000):
            sizes[turn] = store.backup(tmp_path).stat().st_size
        store.frames.append(claim, frame(f"{turn}", f"{turn - 1}" if turn else None, b"x" * 1500))
        store.steps.save_stack(claim, step.id, [{"leaf": f"{turn}"}])
    assert 9 < (sizes[1000] - sizes[0]) / (sizes[100] - sizes[0]) < 11
