"""The system may give a signal to any thread, though Python handles it only on the main one."""

import signal
import threading
import time
from contextlib import contextmanager

import pytest

from planstore.core.waiting import Wakeup


@contextmanager
def signal_for_another_thread(handler):
    def signal_this_thread():
        time.sleep(0.1)  # Until the main thread sleeps.
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, handler)
    thread = threading.Thread(target=signal_this_thread)
    try:
        thread.start()
        yield
    finally:
        thread.join()
        signal.signal(signal.SIGUSR1, before)


def test_a_handler_ends_a_wait_that_has_no_timeout():
    wakeup = Wakeup()
    with signal_for_another_thread(lambda *_: wakeup.set()):
        assert wakeup.wait(None)


def test_ctrl_c_ends_a_waiting_claim(store, plan, worker):
    with pytest.raises(KeyboardInterrupt), signal_for_another_thread(signal.default_int_handler):
        store.claims.next(worker, wait=3600)
