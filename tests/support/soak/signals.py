"""Keeps processes running, and signals them at random."""

import math
import os
import random
import time
from collections import Counter
from signal import SIGCONT, SIGINT, SIGKILL, SIGSTOP

from support.processes import FORK, Child
from support.soak.programs import STALE_AFTER

SIGNALS = [SIGKILL] * 5 + [SIGINT] * 3 + [SIGSTOP]
#: Python drops a KeyboardInterrupt that lands in a finalizer, so a person would press again.
SECONDS_TO_SECOND_INTERRUPT = 10
MOST_INTERRUPTS = 6


class Target:
    """A process that runs a program on one of the routes to the store."""

    def __init__(self, program, route, url, seed):
        self.program, self.route = program, route
        self.interrupts, self.next_signal, self.next_signal_at = 0, None, math.inf
        has_started = FORK.Event()

        def main():
            has_started.set()
            program(url, chance=random.Random(seed))

        self.child = Child(main)
        has_started.wait()

    def send(self, signal, then=None, after=math.inf):
        self.interrupts += signal == SIGINT
        assert self.interrupts <= MOST_INTERRUPTS, "Ctrl-C does not end the process"
        os.kill(self.child.process.pid, signal)
        self.next_signal, self.next_signal_at = then, time.monotonic() + after

    def has_ended(self):
        """It may end only by a kill, or by raising an interrupt."""
        if self.child.process.is_alive():
            return False
        if self.child.process.exitcode == 0:
            failure = self.child.failure()
            assert self.interrupts, failure
            # `asyncio.run` forgets an interrupt that comes just as it sets its handler.
            assert failure.rstrip().endswith(("KeyboardInterrupt", "CancelledError")), failure
        self.child.kill()
        return True


def run_under_signals(programs, routes, kills, has_done_enough):
    """Restart the programs through at least so many kills. Counts the signals on each route."""
    chance, sent = random.Random(0), Counter()

    def start(program):
        return Target(program, *chance.choice(routes), seed=chance.random())

    def hit(target):
        signal = chance.choice(SIGNALS)
        sent[target.route, signal.name] += 1
        if signal == SIGSTOP:
            then = chance.choice([SIGCONT, SIGCONT, SIGCONT, SIGKILL])
            target.send(signal, then, chance.uniform(0, 2.5 * STALE_AFTER))
        else:
            target.send(signal, signal, SECONDS_TO_SECOND_INTERRUPT)
        return signal != SIGSTOP

    targets = [start(program) for program in programs]
    try:
        while kills > 0 or not has_done_enough():
            time.sleep(chance.uniform(0, 0.4))
            targets = [start(each.program) if each.has_ended() else each for each in targets]
            for target in (each for each in targets if each.next_signal_at <= time.monotonic()):
                if target.next_signal == SIGCONT:
                    target.send(SIGCONT)
                else:
                    target.send(target.next_signal, target.next_signal, SECONDS_TO_SECOND_INTERRUPT)
            if untouched := [each for each in targets if each.next_signal is None]:
                kills -= hit(chance.choice(untouched))
    finally:
        for target in targets:
            target.child.kill()
    return sent
