"""Deletes that follow the foreign keys themselves, since a host's SQLite may have them off."""

from typing import Any, cast

from sqlalchemy import ColumnElement, FromClause, Table, delete, select, update

from planstore.db.transaction import Transaction


def delete_rows(tx: Transaction, rows_of: FromClause, where: ColumnElement[Any]) -> int:
    """Delete the rows as their `ON DELETE` rules say, and count them."""
    table = cast(Table, rows_of)
    for child in reversed(table.metadata.sorted_tables):
        for key in child.foreign_keys:
            if key.column.table is not table or child is table:
                continue
            refers = key.parent.in_(select(key.column).where(where))
            if key.ondelete == "CASCADE":
                delete_rows(tx, child, refers)
            elif key.ondelete == "SET NULL":
                tx.connection.execute(update(child).where(refers).values({key.parent: None}))
    return tx.connection.execute(delete(table).where(where)).rowcount
