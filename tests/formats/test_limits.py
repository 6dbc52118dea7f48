"""A plan's edges and stored size grow as its file does."""

import json

import pytest

from planstore import InvalidInput
from planstore.formats import PlanSyntaxError, limits, read_plan
from planstore.markdown import parse_plan
from planstore.testing import ProjectFactory

from support.plans import task, where
from support.watching import ids

PARENT_THAT_WAITS_FOR_NOTHING = """\
- [ ] [P] b
  ```ralph-task
  {{"id": "p{n}", "after": []}}
  ```
  - [ ] c"""


def groups(size, ticked=0):
    def box(number):
        return f"- [{'x' if number < ticked else ' '}] T{number} [P] Fix it\n"

    return "".join(f"## Group\n{''.join(map(box, range(n, n + size)))}" for n in (0, size))


def lines(count, line):
    return "".join(line.format(n=number) + "\n" for number in range(1, count + 1))


def issue(id, kind="task", **edges):
    dependencies = [
        {"depends_on_id": target, "type": type.replace("_", "-")}
        for type, targets in edges.items()
        for target in targets
    ]
    return json.dumps({"id": id, "title": id, "issue_type": kind, "dependencies": dependencies})


def blocked_epic(size):
    blockers = [f"b{number}" for number in range(size)]
    children = (issue(f"c{number}", parent_child=["e"]) for number in range(size))
    return "\n".join([issue("e", "epic", blocks=blockers), *map(issue, blockers), *children])


@pytest.mark.parametrize(
    "text",
    [
        groups,
        blocked_epic,
        lambda n: f"{lines(n, '- [ ] [P] a')}# B\n{lines(n, PARENT_THAT_WAITS_FOR_NOTHING)}",
        lambda n: f"# A\n{lines(n, '- a')}# B\n{lines(n, '- b')}",
        lambda n: f"{lines(n, '- [ ] [P] a')}- [x] b\n{lines(n, '- [ ] [P] c')}",
        lambda n: f"{lines(n, '- [ ] [P] a')}- [ ] b\n{lines(n, '  - [ ] [P] c')}",
        lambda n: f"{'word ' * 20 * n}\n\n{lines(n, '- a')}",
        lambda n: f"{'word ' * 20 * n}\n{lines(n, '## Task {n}')}",
        lambda n: f"{lines(n, '- [ ] a')}## Done when\n{lines(n, '- [ ] It all works')}",
        lambda n: json.dumps(
            {
                "description": "word " * 20 * n,
                "userStories": [{"id": i, "title": "A"} for i in range(n)],
            }
        ),
    ],
)
def test_four_times_the_file_gives_no_more_than_five_times_the_plan(read, text):
    def size(plan):
        return sum(len(json.dumps([each.input, each.depends_on])) for each in plan.tasks)

    assert size(read(text(600))) < 5 * size(read(text(150)))


def test_only_large_groups_are_joined_through_a_milestone(store):
    assert where(parse_plan(groups(20)), "milestone") == []
    parsed = parse_plan(groups(21))
    assert (parsed.tasks[-1].id, task(parsed, "T41").depends_on) == ("before-T21", ("before-T21",))

    plan = store.plans.create(ProjectFactory().id, "p", "P", tasks=parsed.tasks)
    changes = store.plans.sync(plan.id, parse_plan(groups(21, ticked=20)).tasks)
    assert (changes.cancelled, ids(store.tasks.ready(plan.id))) == ([], ["T20"])
    store.plans.sync(plan.id, parse_plan(groups(21, ticked=21)).tasks)
    assert len(store.tasks.ready(plan.id)) == 21


def test_shared_text_that_is_cut_is_whole_in_one_task():
    prose = "word " * 20_000 + "end"
    first, second, *_ = parse_plan(f"{prose}\n\n{lines(100, '- a')}").tasks
    assert first.input["shared"] == prose
    assert second.input["shared"].endswith("[Cut. Task 0 has it whole.]")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("- a\n" * (limits.MAX_MARKDOWN_LINES + 1), "too many lines"),
        (lines(400, "- [ ] T{n} depends on T1-T{n}"), "edges from ranges"),
        (f"# {'word ' * 5_000}\n{lines(100, '- a')}", "characters of headings"),
        ('{"tasks": ' + "[" * 100_000, "nested too deep"),
        ("\n".join(issue(str(n), parent_child=[n + 1][: 200 - n]) for n in range(201)), "too deep"),
    ],
    ids=range(5),
)
def test_a_plan_past_a_limit_is_refused(read, text, says):
    with pytest.raises(PlanSyntaxError, match=says):
        read(text)


def test_a_file_with_no_end_is_refused():
    with pytest.raises(InvalidInput, match="larger than 64 MiB"):
        read_plan("/dev/zero")
