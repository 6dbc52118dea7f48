"""The `prd.json` of Ralph loops: a list of user stories."""

from collections.abc import Sequence

from planstore.formats.json_plans import graph
from planstore.formats.json_plans.graph import Item
from planstore.formats.json_plans.rows import Row, warn_of, warn_of_unread_fields
from planstore.formats.limits import SharedTexts
from planstore.formats.parsed import PlanWarning
from planstore.records import TaskSpec

STORIES = "userStories"

_KEYS_OF_DEPENDENCIES = ("dependsOn", "dependencies")


def read(
    value: object, source_length: int, warnings: list[PlanWarning]
) -> tuple[str | None, list[TaskSpec]]:
    """The title, if there is one, and the tasks."""
    plan = Row(value, "the plan")
    items = [_item(Row(each, "a story")) for each in plan.items(STORIES)]
    _set_priorities(items)
    if not any(key in item.row for item in items for key in _KEYS_OF_DEPENDENCIES):
        _chain(sorted(items, key=lambda item: -item.priority))
    if description := plan.text("description"):
        shared = SharedTexts([description] * len(items), source_length)
        for item in items:
            item.input["shared"] = shared.copy(description, item.id)
    title = plan.text("name") or plan.text("project") or plan.text("projectName")
    unsaid = [item.id for item in items if "passes" not in item.row]
    warn_of(unsaid, "these do not say whether they pass, so are open", warnings)
    warn_of_unread_fields([plan, *(item.row for item in items)], warnings)
    return title or None, graph.to_specs(items, (), warnings)


def _item(row: Row) -> Item:
    id = row.id()
    row.name_after("story", id)
    return Item(
        row,
        id,
        row.title(),
        input=row.named_texts(detail="description", notes="notes"),
        acceptance=row.named_texts(criteria="acceptanceCriteria"),
        labels=row.texts("labels"),
        depends_on=[each.strip() for key in _KEYS_OF_DEPENDENCIES for each in row.texts(key)],
        done=row.flag("passes"),
    )


def _set_priorities(items: Sequence[Item]) -> None:
    """Priority 1 becomes 0, and each later one lower. Stories with none come last."""
    written = {item: _priority(item.row) for item in items if "priority" in item.row}
    values = sorted({*written.values()})
    are_whole = all(value.is_integer() for value in values)
    ranks = {value: int(value) if are_whole else rank for rank, value in enumerate(values, 1)}
    after_all = max(ranks.values(), default=0) + 1
    for item in items:
        item.priority = 1 - (ranks[written[item]] if item in written else after_all)


def _priority(row: Row) -> float:
    written = row.id("priority").removeprefix("P")
    if not written.removeprefix("-").replace(".", "", 1).isdecimal():
        raise row.error("priority must be a number")
    return float(written)


def _chain(items: Sequence[Item]) -> None:
    """Each waits for the one before it, and for the nearest open one if that has passed."""
    previous: Item | None = None
    last_open: Item | None = None
    for item in items:
        earlier = (previous, None if item.done else last_open)
        item.depends_on = [each.id for each in earlier if each is not None]
        previous, last_open = item, last_open if item.done else item
