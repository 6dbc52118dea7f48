"""What the factories have in common: they commit, and take records and ids in place of rows."""

from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import inspect, select
from sqlalchemy.orm.attributes import instance_state

from planstore import models
from planstore.errors import NotFound
from planstore.testing.binding import bound_session

try:
    from factory.base import Factory
    from factory.declarations import BaseDeclaration, SubFactory
except ImportError:
    raise ImportError("the factories need: pip install 'planstore[testing]'") from None

M = TypeVar("M", bound=models.Base)


class RowFactory(Factory[M]):
    """Creates a row in the bound store, and commits it."""

    class Meta:
        abstract = True

    if TYPE_CHECKING:
        # factory-boy's metaclass makes `TaskFactory()` a call of `create`, but is not annotated.
        def __new__(cls, **given: Any) -> M: ...  # type: ignore[misc]

        # These are factory-boy's own. It leaves `**kwargs` untyped, which strict pyright reports.
        @classmethod
        def build(cls, **given: Any) -> M: ...

        @classmethod
        def build_batch(cls, size: int, **given: Any) -> list[M]: ...

        @classmethod
        def create_batch(cls, size: int, **given: Any) -> list[M]: ...

    @classmethod
    def create(cls, **given: Any) -> M:
        """Store a row. A relation may be a row, a record, or an id such as `plan_id=`.

        Raises:
            InvalidState: No store is bound.
            NotFound: A related record or id is not in the store.
        """
        return super().create(**cls._resolve(given), is_resolved=True)

    @classmethod
    def _resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments with a row for each relation, and an id where the model has only that."""
        mapper = inspect(cls._meta.model)
        for name in ("task", "plan", "project", "worker"):
            has_only_id = f"{name}_id" in mapper.columns and name not in mapper.relationships
            if name in given and has_only_id:
                owner = given.pop(name)
                given[f"{name}_id"] = getattr(owner, "id", owner)
                if name == "task" and hasattr(owner, "plan_id"):
                    given.setdefault("plan_id", owner.plan_id)
        for relation in (each for each in mapper.relationships if not each.uselist):
            target, name = relation.mapper.class_, relation.key
            value = given.get(name) or given.pop(f"{name}_id", None)
            if value is not None and not isinstance(value, BaseDeclaration):
                plan_id = given.pop("plan_id", None) if target is models.Task else None
                given[name] = row_of(target, value, plan_id)
        return given

    @classmethod
    def _create(cls, model_class: type[M], *args: Any, **values: Any) -> M:
        if not values.pop("is_resolved", False):  # A user's own `SubFactory` passes `create` by.
            values = cls._resolve({k: v for k, v in values.items() if f"{k}_id" not in values})
        session = bound_session()
        try:
            with session.no_autoflush:
                row = model_class(**values)
                session.add(row)
                cls._complete(row)
            session.flush()
            session.refresh(row)
            session.commit()
        except BaseException:
            session.rollback()
            raise
        session.database.after_write()
        return row

    @classmethod
    def _complete(cls, row: M) -> None:
        """Make the rest of the store agree with a new row."""


class Related(SubFactory):
    """A `SubFactory` whose arguments, such as `task__plan=`, may be records and ids too."""

    def __init__(self, related: type[RowFactory[Any]], **defaults: Any) -> None:
        SubFactory.__init__(self, related, **defaults)
        self._related = related

    def evaluate(self, instance: Any, step: Any, extra: dict[str, Any]) -> Any:
        builder = step.builder
        if builder.strategy == "create":
            # Under a user's own `SubFactory`, other arguments may yet name the row, as an id does.
            if "is_resolved" not in builder.extras:
                given = builder.factory_meta.factory._resolve(dict(builder.extras))  # noqa: SLF001
                for name, declaration in builder.factory_meta.pre_declarations.declarations.items():
                    if declaration is self and name in given:
                        return given[name]
            extra = self._related._resolve(dict(extra)) | {"is_resolved": True}  # noqa: SLF001
        return SubFactory.evaluate(self, instance, step, extra)


def row_of(model: type[M], given: Any, plan_id: str | None = None) -> M:
    """The row, as it is now in the bound store, for a row, a record or an id."""
    keys: dict[str, Any]
    if isinstance(given, model):
        mapper = inspect(model)
        names = (mapper.get_property_by_column(column).key for column in mapper.primary_key)
        # Its attributes may have expired in a session that has closed.
        identity = instance_state(given).identity or mapper.primary_key_from_instance(given)
        keys = dict(zip(names, identity, strict=True))
    elif model is models.Claim:
        keys = {"token": getattr(given, "token", given)}
    elif model is models.Task:
        keys = {"plan_id": getattr(given, "plan_id", plan_id), "id": getattr(given, "id", given)}
    else:
        keys = {"id": getattr(given, "id", given)}
    query = select(model).filter_by(**keys).execution_options(populate_existing=True)
    row = bound_session().scalar(query)
    if row is None:
        raise NotFound(f"the bound store has no such {model.__name__.lower()}")
    return row
