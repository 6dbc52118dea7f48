"""The adapters, called as their SDKs call them. tests/sdks has the SDKs themselves."""

import pytest

from planstore.testing import TaskFactory


@pytest.fixture
def claim(store, plan, worker):
    TaskFactory(plan=plan, id="fix")
    return store.claims.next(worker)


@pytest.fixture
def next_attempt(store, worker, clock):
    def claim_again(claim):
        store.claims.release(claim, retry_in=0.001)
        clock.advance(0.001)
        return store.claims.next(worker)

    return claim_again
