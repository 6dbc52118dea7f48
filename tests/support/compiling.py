"""One cache of compiled SQL for all the engines of a process.

SQLAlchemy keeps a cache for each engine. Each test has new engines, so it would spend a third of
its time compiling what the test before it had compiled. The `compiled_cache` option is no help:
its keys hold the engine's own dialect object, and the ORM's flushes override it.
"""

from contextlib import contextmanager
from unittest.mock import patch

from sqlalchemy import ClauseElement


@contextmanager
def shared():
    compile, dialects, cache = ClauseElement._compile_w_cache, {}, {}

    def compile_once(statement, dialect, *, compiled_cache, **options):
        if compiled_cache is not None:
            kind = type(dialect), dialect.paramstyle, dialect.server_version_info
            dialect, compiled_cache = dialects.setdefault(kind, dialect), cache
        return compile(statement, dialect, compiled_cache=compiled_cache, **options)

    with patch.object(ClauseElement, "_compile_w_cache", compile_once):
        yield
