"""What the factories have in common: they commit, and take records and ids in place of rows."""

from typing import Any, TypeVar

from sqlalchemy import inspect, select

from planstore import models
from planstore.errors import NotFound
from planstore.testing.binding import bound_session

try:
    from factory.base import Factory
except ImportError:
    raise ImportError("the factories need: pip install 'planstore[testing]'") from None

M = TypeVar("M", bound=models.Base)


class RowFactory(Factory[M]):
    """Creates a row in the bound store, and commits it."""

    class Meta:
        abstract = True

    @classmethod
    def create(cls, **given: Any) -> M:
        """Store a row. A relation may be a row, a record, or an id such as `plan_id=`.

        Raises:
            InvalidState: No store is bound.
            NotFound: A related record or id is not in the store.
        """
        for relation in inspect(cls._meta.model).relationships:
            target, id_key = relation.mapper.class_, f"{relation.key}_id"
            if relation.uselist:
                continue
            if given.get(relation.key) is not None:
                given[relation.key] = row_of(target, given[relation.key])
            elif given.get(id_key) is not None and target is not models.Task:
                given[relation.key] = row_of(target, given.pop(id_key))
        return super().create(**given)

    @classmethod
    def _create(cls, model_class: type[M], *args: Any, **values: Any) -> M:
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
        return row

    @classmethod
    def _complete(cls, row: M) -> None:
        """Make the rest of the store agree with a new row."""


def row_of(model: type[M], given: Any, plan_id: str | None = None) -> M:
    """The row, as it is now in the bound store, for a row, a record or an id."""
    keys: dict[str, Any]
    if isinstance(given, model):
        mapper = inspect(model)
        names = (mapper.get_property_by_column(column).key for column in mapper.primary_key)
        keys = {name: getattr(given, name) for name in names}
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
