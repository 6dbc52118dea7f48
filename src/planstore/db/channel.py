"""How one call's statements reach the database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, CursorResult, Executable

#: The values for one run of a statement, or a list of them for several runs.
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(slots=True)
class Reply:
    """The database's answer to a statement. It is empty until it has arrived."""

    rows: Sequence[Sequence[Any]] = ()
    #: How many rows the statement changed.
    count: int = 0
    has_arrived: bool = False


class Channel:
    """Runs each statement at once. A subclass may hold them back, to send several together."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def connection(self) -> Connection:
        """The connection, on which any statement now runs after those that were sent."""
        return self._connection

    def send(self, statement: Executable, parameters: Parameters, *, replan: bool = False) -> Reply:
        """Have a statement run, after those sent before it. Its error may come from a later call.

        With `replan`, a server plans it for the tables as they are now, and keeps no plan.
        """
        return self._read(self._connection.execute(statement, parameters))

    def wait(self, reply: Reply) -> Reply:
        """The reply, once it has arrived."""
        return reply

    def fetch(self, statement: Executable, parameters: Parameters) -> Reply:
        """Send a statement, and wait for its reply."""
        return self.wait(self.send(statement, parameters))

    def flush(self) -> None:
        """Wait until every statement that was sent has run."""

    def expect_rows(self, count: int) -> None:
        """Say how many rows the call handles. With many, it may stand idle for any time."""

    def _read(self, result: CursorResult[Any]) -> Reply:
        if result.returns_rows:
            rows = result.all()
            return Reply(rows, len(rows), has_arrived=True)
        return Reply((), result.rowcount, has_arrived=True)
