"""`job.step`: which call is which step, and what the run ledger has of each."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from planstore.core.runs import lifecycle, steps
from planstore.core.runs.lifecycle import NewRun
from planstore.core.runs.steps import NewStep, StepChanges
from planstore.core.spend import budget_usage
from planstore.db.transaction import Transaction
from planstore.errors import BudgetExceeded, PlanstoreError
from planstore.records import Run, StepStatus, validation
from planstore.records.validation import EncodedJson
from planstore.worker import reports
from planstore.worker.calls import JobCalls

#: In an id such as "outer#1/inner#2". A "#" of the user's own is doubled, so ids cannot collide.
_NUMBER = re.compile(r"#([0-9]{1,18})(?=/|\Z)")

#: The step whose function is running. A resumed run skips the steps inside it, so they are counted
#: under its id, where they cannot shift the numbers of later ones.
_enclosing: ContextVar["Step | None"] = ContextVar("enclosing_step", default=None)


class Steps:
    """The steps of one job. Its run is started or resumed by the first."""

    def __init__(self, calls: JobCalls) -> None:
        self.calls = calls
        self._calls_by_name: Counter[str] = Counter()
        self._run: Run | None = None
        self._recorded_by_name: dict[str, list[tuple[int, str]]] = {}
        self._counting, self._reading = threading.Lock(), threading.Lock()

    def next(self, name: str, function: Callable[[], object]) -> "Step":
        """The step that this call is. It does not use the store."""
        in_full = self.full_name(name)
        validation.function(function, f"the function of step {name!r}")
        with self._counting:
            self._calls_by_name[in_full] += 1
            return Step(self, in_full, self._calls_by_name[in_full])

    def full_name(self, name: str) -> str:
        """The id that the caller's first step of this name has."""
        name = validation.identifier(name, "name").replace("#", "##")
        outer = self._enclosing_step()
        return f"{outer.name}#{outer.number}/{name}" if outer else name

    def take_back(self, failed: "Step") -> None:
        """Have the next call of its name be another try at this step, and not the next step."""
        with self._counting:
            if self._calls_by_name[failed.name] == failed.number:
                self._calls_by_name[failed.name] -= 1

    @property
    def is_inside_one(self) -> bool:
        """Whether the caller is in the function of a step that has yet to end."""
        outer = self._enclosing_step()
        return outer is not None and not outer.has_ended

    def run(self) -> Run:
        """The run as it was when the job first asked, or after `forget_run`."""
        with self._reading:
            if self._run is None:
                self._run = self.calls.write(lifecycle.start, self.calls.token, NewRun())
                self._recorded_by_name = _numbered_by_name(self._run.outputs)
            return self._run

    def recorded_ahead(self, name: str) -> list[str]:
        """The recorded steps of this name that the job has yet to reach, and those inside them."""
        reached = self._calls_by_name[name]
        return [id for number, id in self._recorded_by_name.get(name, ()) if number > reached]

    def forget_run(self) -> None:
        """Have `run` read it again."""
        self._run = None

    def _enclosing_step(self) -> "Step | None":
        outer = _enclosing.get()
        return outer if outer and outer.steps is self and not outer.is_left_behind else None


class Step:
    """One call of `job.step`."""

    #: Set once `begin` has found it, or `complete` has recorded it.
    result: Any

    def __init__(self, of_job: Steps, name: str, number: int) -> None:
        self.steps, self.name, self.number, self._calls = of_job, name, number, of_job.calls
        self.id = name if number == 1 else f"{name}#{number}"
        self._execution_id = self._calls.database.new_id()
        self._ended_on: int | None = None
        #: A step around it is under way, and must be able to end.
        self.stops_for_budget = not of_job.is_inside_one

    @property
    def has_ended(self) -> bool:
        """Whether its function has returned or raised."""
        return self._ended_on is not None

    @property
    def is_left_behind(self) -> bool:
        """Whether this thread has outlived the step, as a pool's may that inherited its context."""
        return self._ended_on not in (None, threading.get_ident())

    def begin(self) -> bool:
        """Record a new try. False if the run already has the step's result."""
        self._calls.refuse_if_lost()
        run = self.steps.run()
        rewinds = run.rewind_to == self.id
        if self.id in run.outputs and not rewinds:
            self.result = run.outputs[self.id]
            return False
        self._calls.write(
            self._start, [each.id for each in run.open_steps if each.step_id == self.id]
        )
        if rewinds:  # The later steps have just lost their results.
            self.steps.forget_run()
        return True

    @contextmanager
    def running(self) -> Iterator[None]:
        """Mark the running thread or task as being inside this step, and its span."""
        token = _enclosing.set(self)
        try:
            with self._calls.slot.trace.span("step", {"planstore.step.id": self.id}):
                yield
        finally:
            self._ended_on = threading.get_ident()
            _enclosing.reset(token)

    def complete(self, result: object) -> None:
        """Record the result, unless the function may have cut its work short for a loss."""
        self._calls.refuse_if_lost()
        what = f"the result of step {self.id!r}"
        reports.refuse_coroutine(result, what)
        output = validation.document(result, what)
        # If later calls were recorded, this one once failed and the handler went on. They may have
        # been its retries, so their results could now go to calls that mean something else.
        outdated = self.steps.recorded_ahead(self.name)
        write = partial(self._calls.write, self._complete, output, outdated)
        reports.store_large(self._calls.database, self._calls.claim, output, write)
        if outdated:
            self.steps.forget_run()
        self.result = validation.decoded(output)

    def fail(self) -> None:
        """Note that the try has failed, if that is possible. Nothing depends on it."""
        with suppress(PlanstoreError):
            self._calls.refuse_if_lost()
            self._calls.write(self._change, StepChanges(status=StepStatus.FAILED))

    def _start(self, tx: Transaction, cut_short: list[str]) -> None:
        token, claim = self._calls.token, self._calls.claim
        # It shares the next statement's round trip. If it refuses, that statement is undone.
        budgets = budget_usage.covering_worker.send(
            tx, [claim.project_id], [claim.plan_id], claim.worker_id
        )
        for execution_id in cut_short:
            steps.change(tx, token, execution_id, StepChanges(status=StepStatus.INTERRUPTED))
        new = NewStep(
            step_id=self.id,
            stack=validation.encoded([]),
            executable_id=None,
            input_message_id=None,
            base_checkpoint=None,
        )
        steps.start(tx, token, self._execution_id, new, steps.digest_of(new))
        used_up = (b.is_exhausted_by(budget_usage.spent_now(tx, b)) for b in budgets.all())
        if self.stops_for_budget and any(used_up):
            raise BudgetExceeded(f"a budget is used up, so step {self.id!r} has not begun")

    def _complete(self, tx: Transaction, output: EncodedJson, outdated: list[str]) -> None:
        self._change(tx, StepChanges(status=StepStatus.COMPLETED, output=output))
        if outdated:
            steps.forget_results(tx, self._calls.token, outdated)

    def _change(self, tx: Transaction, changes: StepChanges) -> None:
        steps.change(tx, self._calls.token, self._execution_id, changes)


def _numbered_by_name(ids: Iterable[str]) -> dict[str, list[tuple[int, str]]]:
    """For each name, the numbers of its calls, with the id of that step or of one inside it."""
    found = defaultdict(list)
    for id in ids:
        for number in _NUMBER.finditer(id):
            found[id[: number.start()]].append((int(number[1]), id))
    return found
