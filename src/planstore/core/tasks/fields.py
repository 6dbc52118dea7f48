"""The one table of the fields that a task's author decides: for checking, storing and sync."""

import posixpath
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from planstore.errors import InvalidInput
from planstore.models.tasks import UNORDERED
from planstore.records import Task, TaskSpec, validation
from planstore.records.validation import MAX_INTEGER

MAX_PATH_LENGTH = 4096


class Field(NamedTuple):
    """A field of `TaskSpec`."""

    name: str
    #: From the caller's value and the field's name, the value to store.
    check: Callable[[Any, str], object]
    #: Whether it is stored as it is, in the column and the field of `Task` with its name.
    is_column: bool = True
    #: Whether it only says where the task is listed or found.
    is_position: bool = False
    #: Whether `tasks.update` changes it on a task that is running or has succeeded, too.
    is_always_editable: bool = False
    #: Whether it only matters to a claim, so that a milestone cannot have it.
    is_for_claims: bool = False
    #: Whether it says what is to be done, so that steps and answers do not outlast a change.
    is_instruction: bool = False

    @property
    def is_set(self) -> bool:
        """Whether it is a list of names whose order means nothing."""
        return self.check is _names

    @property
    def is_part_of_work(self) -> bool:
        """Whether it bears on what the task does, so that an approval does not outlast a change."""
        return not (self.is_position or self.is_always_editable)


def normalized_paths(values: Any, name: str) -> tuple[str, ...]:
    """Each of the paths once, in its one spelling."""
    given = validation.items(values, name)
    paths = (validation.identifier(each, "a resource", MAX_PATH_LENGTH) for each in given)
    return tuple(dict.fromkeys(posixpath.normpath(path.replace("\\", "/")) for path in paths))


def _names(values: Any, name: str) -> tuple[str, ...]:
    return tuple(validation.identifiers(values, name))


_signed = partial(validation.integer, minimum=-MAX_INTEGER)
_optional_signed = partial(validation.optional_integer, minimum=-MAX_INTEGER)

FIELDS = (
    Field("description", validation.text, is_instruction=True),
    Field("depends_on", validation.identifiers, is_column=False),
    Field("priority", _signed, is_always_editable=True),
    Field("requires_approval", validation.flag),
    Field("parallel_group", _optional_signed, is_position=True),
    Field("sequence_ordinal", _optional_signed, is_position=True),
    Field("acceptance", validation.optional_document, is_instruction=True),
    Field("input", validation.optional_document, is_instruction=True),
    Field("parent_task_id", validation.optional_identifier),
    Field("resources", normalized_paths, is_for_claims=True),
    Field("done", validation.flag, is_column=False),
    Field("requires", _names, is_for_claims=True),
    Field("providers", _names, is_for_claims=True),
    Field("different_from", _names, is_for_claims=True),
    Field("labels", _names, is_position=True, is_always_editable=True),
    Field("start_after", validation.optional_start, is_for_claims=True),
    Field("time_limit", validation.optional_time_limit, is_for_claims=True),
    Field("milestone", validation.flag),
    Field("positional", validation.flag, is_column=False),
)
COLUMNS = tuple(field for field in FIELDS if field.is_column)
_SETS = {field.name for field in FIELDS if field.is_set}


def checked(given: object) -> TaskSpec:
    """The spec with every field as it will be stored, and all that it waits for in `depends_on`."""
    spec = validation.instance(given, TaskSpec, "a task")
    id = validation.identifier(spec.id, "a task's id")
    try:
        values: dict[str, Any] = {f.name: f.check(getattr(spec, f.name), f.name) for f in FIELDS}
    except InvalidInput as error:
        raise InvalidInput(f"task {id!r}: {error}") from None
    if values["milestone"]:
        refuse_for_milestone(id, values.get)
    values["depends_on"] = tuple(dict.fromkeys([*values["depends_on"], *values["different_from"]]))
    return TaskSpec(id, **values)


def checked_edit(given: Mapping[str, object]) -> dict[str, Any]:
    """The fields that were given to `tasks.update`, as they will be stored."""
    editable = {field.name: field for field in COLUMNS}
    if "depends_on" in given:
        raise InvalidInput("update takes no 'depends_on'; use add_dependency or remove_dependency")
    if unknown := [name for name in given if name not in editable]:
        raise InvalidInput(f"update takes no {unknown[0]!r}, but only: {', '.join(editable)}")
    return {name: editable[name].check(value, name) for name, value in given.items()}


def spec_of(task: Task, **changes: Any) -> TaskSpec:
    """A stored task as a checked spec with no edges, with any checked changes."""
    return TaskSpec(task.id, **{f.name: getattr(task, f.name) for f in COLUMNS} | changes)


def refuse_for_milestone(id: str, value_of: Callable[[str], object]) -> None:
    """Raise if a milestone has a field that only matters to a claim."""
    for field in FIELDS:
        if field.is_for_claims and value_of(field.name):
            raise InvalidInput(f"task {id!r}: a milestone never runs, so it has no {field.name}")


def column_values(spec: TaskSpec, now: datetime) -> dict[str, Any]:
    """What a checked spec puts in its task's row, apart from its routing."""
    values = {field.name: getattr(spec, field.name) for field in COLUMNS}
    values["sort_ordinal"] = UNORDERED if spec.sequence_ordinal is None else spec.sequence_ordinal
    is_early = spec.start_after is not None and now < spec.start_after
    values["awaited_start"] = spec.start_after if is_early else None
    return values


def as_json(task: Task | TaskSpec, name: str) -> object:
    """A field of a stored task or of a checked spec, in a form that can be noted and compared."""
    value = getattr(task, name)
    if name in _SETS:
        return tuple(sorted(value))
    if isinstance(value, datetime):
        return value.isoformat()
    return value.total_seconds() if isinstance(value, timedelta) else validation.decoded(value)


def differing(task: Task, spec: TaskSpec) -> list[Field]:
    """The columns in which a stored task is not as a checked spec says."""
    return [
        field
        for field in COLUMNS
        if not validation.same_json(as_json(task, field.name), as_json(spec, field.name))
    ]
