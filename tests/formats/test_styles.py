"""Which style a Markdown file is read in, and what in it is work."""

import subprocess
import sys

import pytest

from planstore import InvalidInput
from planstore.formats import PlanSyntaxError, read_plan
from planstore.markdown import parse_plan

from support.plans import edges, task, texts, warned, where


def sections(heading, *bodies):
    return "# Plan\n" + "".join(f"## {heading.format(n)}\n{b}\n" for n, b in enumerate(bodies, 1))


@pytest.mark.parametrize(
    ("heading", "bodies", "style"),
    [
        ("Task {}: A", ["- [ ] a", "- [ ] b"], "headings"),
        ("Step {}: A", ["1. a", "1. b"], "headings"),
        ("Phase {}: A", ["Prose.", "Prose.", "1. a"], "headings"),
        ("Phase {}: A", ["Prose.", "1. a", "- b"], "outline"),
        ("Phase {}: A", ["- [ ] a", "### Tests\n- [ ] b", "- [ ] c"], "checklist"),
        (
            "Phase {}: A",
            ["None.", "None.", "- [ ] T1 a\n- [ ] T2 b\n- [ ] T3 c\n- [ ] T4 d"],
            "checklist",
        ),
        ("Phase {}: A", ["Prose.\n### Success criteria\n- [ ] a"] * 2, "headings"),
        ("Stage {}: A", ["**Goal**: a\n**Success criteria**:\n- b"] * 2, "headings"),
        ("Stage {}: A", ["**Status**: Not started\n\n- a"] * 2, "headings"),
        ("{}. Add it", ["**File**: `a.py`\n- a"] * 2, "headings"),
        ("{}. Add it", ["- a\n\n```\ncode\n```"] * 2, "headings"),
        ("{}. Add it", ["- [ ] 1.1 a", "- [ ] 2.1 b"], "checklist"),
        ("T{}: A", ["- [ ] a", "- [ ] b"], "headings"),
        ("T{}-T9: A", ["- [ ] T1 a\n- [ ] T2 b", "- [ ] T3 c"], "checklist"),
        ("[ ] Checkpoint {}: A", ["- [ ] a", "- [ ] b"], "headings"),
    ],
)
def test_numbered_headings_are_tasks_unless_they_group_steps(read, heading, bodies, style):
    assert read(sections(heading, *bodies)).style == style


@pytest.mark.parametrize(
    "criteria",
    [
        "## Success criteria",
        "## ✅ 4. Definition of Done (all tasks)",
        "## Phase 1 exit criteria",
        "## Acceptance Criteria:\n### Manual checks",
    ],
)
@pytest.mark.parametrize("work", ["- [ ] Add the index", "1. Add the index"])
def test_criteria_are_text_for_the_tasks(read, criteria, work):
    plan = read(f"# Search\n## Steps\n{work}\n{criteria}\n- [x] It is fast\n- [ ] It is right")
    (only,) = plan.tasks
    assert (only.input["criteria"], plan.warnings) == ("- It is fast\n- It is right", [])


def test_criteria_with_ids_and_features_with_such_names_are_work(read):
    plan = read("## Definition of done\n- [ ] T9 Run it\n- [ ] Fast\n## Search criteria\n- [ ] Add")
    assert texts(plan) == {"T9": "Run it", "1.0": "Add"}


def test_criteria_in_a_box_are_its_detail(read):
    plan = read("- [ ] Add the index\n  - **Acceptance criteria:**\n    - [ ] It is fast")
    (only,) = plan.tasks
    assert (only.milestone, "It is fast" in only.input["detail"]) == (False, True)


def test_criteria_alone_are_work_only_when_asked(read):
    text = "# Search\nMake it fast.\n## Acceptance criteria\n- [ ] It is fast"
    with pytest.raises(PlanSyntaxError, match="give the style checklist"):
        read(text)
    plan = read(text, style="checklist")
    assert (texts(plan), "like criteria" in warned(plan)) == ({"0.0.0": "It is fast"}, True)


def test_files_and_summaries_are_no_steps_of_an_outline(read):
    plan = read(
        "# Search\n## Context\n- It is slow\n## Files to change\n- `a.py`\n"
        "## Steps\n**Files:**\n- Modify `a.py`\n\nThen:\n1. Add the index\n"
        "## Testing\n- [ ] It is fast\n## Out of scope\n- Add ranking\n## Summary\n- Add an index"
    )
    assert (plan.style, texts(plan), plan.warnings) == ("outline", {"0.2.1": "Add the index"}, [])


def test_a_list_that_is_left_out_and_may_be_work_gets_a_warning(read):
    plan = read("# P\nWhy.\n## Phase 1\n- a\n## Dependencies\n- Update it\n## Rest\n- Nettoyer")
    assert (len(plan.tasks), warned(plan).endswith("'Dependencies', 'Rest'")) == (1, True)


def test_features_with_names_like_those_of_notes_are_work(read):
    names = ["Backend", "Order history", "React context", "Deep links", "Config files"]
    assert len(read("# P\n" + "".join(f"## {name}\n- Add it\n" for name in names)).tasks) == 5


@pytest.mark.parametrize(
    "aside",
    [
        "## Rollback\n### Step 1: Drop the table\n- Drop it",
        "## Verification\n### Step 1: Look\nText.",
        "## Requirements\n- [ ] Text is sharp",
        "## Success criteria\n- [ ] 99.9 percent uptime",
        "## Out of scope\n- [ ] Rewrite it",
    ],
)
def test_an_aside_does_not_take_the_place_of_the_work(read, aside):
    plan = read(f"# P\n## Steps\n1. Add a\n2. Add b\n{aside}")
    assert list(texts(plan).values()) == ["Add a", "Add b"]


def test_boxes_that_may_be_criteria_or_work_get_a_warning_either_way(read):
    assert "like criteria" in warned(read("# P\nAdd it.\n## Verification\n- [ ] It is sharp"))
    text = "# P\n- [ ] Build it\n## Acceptance\n- [ ] Run the trial"
    assert (len(read(text).tasks), "is left out" in warned(read(text))) == (1, True)


@pytest.mark.parametrize(
    "done", ["Phase 1: A ✅\n- a", "Completed\n- a", "Phase 1\n1. ~~a~~", "Phase 1\n- ✅ a"]
)
def test_an_outlines_steps_can_be_marked_done(read, done):
    text = f"# P\n## {done}\n## Phase 2: B\n- b"
    assert where(read(text), "done") == ["0.0.0"]


def test_where_no_rule_decides_the_choices_are_named(read):
    text = "# P\n## Steps\n1. Add it\n## Before release\n- [ ] Tag it"
    with pytest.raises(PlanSyntaxError, match="outline or checklist"):
        read(text)
    assert list(texts(read(text, style="checklist")).values()) == ["Tag it"]
    assert list(texts(read(text, style="outline")).values()) == ["Add it", "Tag it"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Only prose.",
        "# Tool\nIt is good.\n## Features\n- Fast\n- Small\n## License\nMIT",
        "# Changelog\n## 1.2.0\n### Added\n- Add search",
        "# Meeting notes\n- It is late",
        "# Birds\nSome of them:\n- Robin\n- Wren",
        "# Essay\n## 1. The old days\nProse.\n## 2. The new days\nProse.",
    ],
)
def test_a_document_with_no_work_never_passes_in_silence(read, text):
    try:
        said = warned(read(text))
    except PlanSyntaxError as error:
        said = str(error)
    assert "like work" in said or "no steps" in said


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("# P\n## Task 1\n- [ ] a\n- [ ] b", "1"),
        ("# P\n## Steps\n1. a\n## Done when\n- [ ] b", "0.0.0"),
        ("# P\nWhy.\n## Notes\n- a\n## Steps\n- b", "0.1.0"),
        ("# P\n- [ ] (P) T1 a\n- [ ] (P) T2 b", "T1 T2"),
        ("# P\n- [ ] **#1** a\n- [ ] **#6** b", "1 6"),
    ],
)
def test_text_bytes_and_a_file_are_read_alike(read, text, ids):
    assert list(texts(read(text))) == ids.split()
    assert parse_plan(text) == read_plan(text.encode("utf-16")) == read(text)


def test_a_correction_leaves_the_other_tasks_ids_alone(read):
    text = "# P\n- [ ] a\n- [~] b\n- [ ] c\n## Definition of done\n- [ ] d\n## More\n- [ ] e"
    expected = {"0.0": "a", "0.1-1": "b", "0.1": "c", "0.1.0": "e"}
    assert texts(parse_plan(text)) == texts(read(text)) == expected


@pytest.mark.parametrize(
    ("options", "says"),
    [({"style": "prose"}, "style must be one of"), ({"tag": "x"}, "only Taskmaster's")],
)
def test_an_option_that_does_not_fit_is_refused(read, options, says):
    with pytest.raises(InvalidInput, match=says):
        read("- a", **options)


@pytest.mark.parametrize("path", [None, 5, "", "a\0b", "missing.md", "/"])
def test_a_bad_path_is_a_typed_error(path):
    with pytest.raises(InvalidInput):
        read_plan(path)


def test_json_plans_need_no_extra(tmp_path):
    (tmp_path / "prd.json").write_text('{"userStories": [{"id": "a", "title": "A"}]}')
    (tmp_path / "plan.md").write_text("- a")
    code = """
import sys; sys.modules["markdown_it"] = None
from planstore.formats import read_plan
print(read_plan("prd.json").style); read_plan("plan.md")
"""
    ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.stdout, "planstore[markdown]" in ran.stderr) == ("prd\n", True)


@pytest.mark.parametrize(
    ("name", "style", "tasks", "done"),
    [
        ("ralph-self-test.md", "outline", 12, 0),
        ("speckit-mcpproxy.md", "checklist", 101, 73),
        ("kiro-trail-effect.md", "checklist", 30, 0),
        ("kiro-ccsdd-photo.md", "checklist", 41, 0),
        ("superpowers-boxes.md", "headings", 4, 0),
        ("ralphex-idle.md", "headings", 4, 0),
        ("planmode-audio.md", "headings", 6, 0),
        ("json/beads-mu.jsonl", "beads", 47, 47),
        ("json/taskmaster-resourcer.json", "taskmaster", 68, 44),
        ("json/prd-snarktank-example.json", "prd", 4, 0),
        ("json/prd-ralph-tui-test.json", "prd", 5, 0),
    ],
)
def test_real_plans(shared, name, style, tasks, done):
    plan = read_plan(shared / "plans" / name)
    assert (plan.style, len(plan.tasks), len(where(plan, "done"))) == (style, tasks, done)
    assert name.startswith("json") or plan.warnings == []


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        *((number, {"1": "", "2": "1"}) for number in ("01", "02", "03", "13a")),
        ("04", {"0.0.0": "", "0.0.1": "0.0.0", "0.1.0": "0.0.1"}),
        ("05", {"0.1.0": "", "0.1.1": "0.1.0"}),
        ("06", {"1": "1.1 1.2", "1.1": "", "1.2": "", "2": "2.1", "2.1": "1.1 1.2"}),
        ("08", {"1.1": "", "1.2": "", "2.1": "1.1 1.2"}),
        ("09", {"1": "1.2", "1.1": "", "1.2": "1.1"}),
        ("10", {"1": ""}),
        ("11", {"1.2": ""}),
        ("12", {"0.0": "", "0.1": "0.0"}),
        ("14", {"T001": ""}),
        ("15", {"6": ""}),
    ],
)
def test_small_plans(shared, number, expected):
    plan = read_plan(next(shared.glob(f"plans/small/{number}-*")))
    assert (edges(plan), plan.warnings) == (expected, [])
    assert number not in ("06", "09", "10") or task(plan, "1").milestone
