"""The pages go by the real clock, so these tests' own starts at the real time."""

from datetime import UTC, datetime

import pytest

from planstore.testing import FakeClock
from planstore.web import create_app

from support.sites import Site, serving


@pytest.fixture
def planstore_clock():
    return FakeClock(datetime.now(UTC))


@pytest.fixture
def site(store):
    with serving(create_app(store, read_only=False, actor="admin")) as address:
        yield Site(address)
