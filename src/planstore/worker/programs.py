"""Runs a program for an attempt: feeds it, logs its output, watches it, and ends its whole tree."""

import codecs
import io
import json
import math
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple, cast

from planstore.core.claims.logs import Excerpt
from planstore.core.masking import TOKEN_VARIABLE, Masks
from planstore.core.runs import conversations
from planstore.errors import FailureKind, InvalidInput, PlanstoreError
from planstore.records import validation
from planstore.records.validation import Duration
from planstore.worker import processes
from planstore.worker.log import Log
from planstore.worker.processes import MARKS_VARIABLE

Word = str | os.PathLike[str]
#: It is called ten times a second while a program runs, and raises to end that.
Watch = Callable[[], object]

#: In an error's message.
BEFORE_OUTPUT = ". Its output ends:\n"

#: In characters: what is kept of each stream's start and of its end, and shown in an error.
_KEPT, _SHOWN = 2_000_000, 4000
_LINES_SHOWN = 80
_LONGEST_COMMAND_LINE = 1000
_LONGEST_EVENT = 8 * 2**20
_MAY_BE_EVENT = re.compile(
    r'^\{(?=.*"session_id"|"type":"(?:thread\.|turn\.|item\.|error")).*\n', re.MULTILINE
)
#: With so many reads that `on_line` has yet to see, the program waits.
_MOST_READS_AHEAD = 256
#: The codes for colours and for clearing a line, which would only make a log hard to read.
_COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")
_READ_SIZE = 2**16
_TICK = 0.1
_LONGEST_BETWEEN_LOOKS = 5
#: The seconds to wait for the end of the output, which a process beyond our reach may hold open.
_LONGEST_DRAINING = 2


class Program(NamedTuple):
    """What to run. A `command` that is one string goes to the shell, with a single output."""

    command: list[str] | str
    input: bytes | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None
    idle_limit: float = math.inf
    time_limit: float = math.inf
    on_line: Callable[[str], object] | None = None


class Result(NamedTuple):
    """How a program has ended. Its texts are masked."""

    #: None if it has succeeded.
    failure: FailureKind | None
    #: Such as "exited with status 1".
    how: str
    returncode: int | None = None
    stdout: str = ""
    stderr: str = ""
    #: The end of both, as they were logged.
    last_output: str = ""

    def explained(self, what: str) -> str:
        """The message for an error."""
        return BEFORE_OUTPUT.join(filter(None, (f"{what} {self.how}", self.last_output)))


def checked(
    argv: Sequence[Word],
    input: str | bytes | None,
    cwd: Word | None,
    env: Mapping[str, str] | None,
    idle_limit: Duration | None,
    time_limit: Duration | None,
    on_line: Callable[[str], object] | None,
) -> Program:
    """The arguments of `job.exec`, or `InvalidInput`."""
    if not (words := [_word(each, "argv") for each in validation.items(argv, "argv")]):
        raise InvalidInput("argv must name a program")
    if isinstance(input, str):
        input = input.encode(errors="replace")
    if not isinstance(input, bytes | None):
        raise InvalidInput(f"input must be text or bytes, not {type(input).__name__}")
    if not isinstance(env, Mapping | None):
        raise InvalidInput(f"env must be a dict, not {type(env).__name__}")
    return Program(
        words,
        input,
        checked_folder(cwd),
        None if env is None else {_word(k, "env"): _word(v, "env") for k, v in env.items()},
        math.inf if idle_limit is None else validation.positive_seconds(idle_limit, "idle_limit"),
        math.inf if time_limit is None else validation.positive_seconds(time_limit, "time_limit"),
        validation.optional_function(on_line, "on_line"),
    )


def checked_folder(cwd: Word | None) -> str | None:
    """The argument `cwd`, or `InvalidInput`."""
    return None if cwd is None else _word(cwd, "cwd")


def _word(value: object, name: str) -> str:
    word = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(word, str) or "\0" in word:
        raise InvalidInput(f"{name} takes only text and paths, with no NUL")
    return word


def run(
    program: Program,
    log: Log,
    watch: Watch,
    track: Callable[[int], object],
) -> Result:
    """Run a program to its end. However this call ends, none of the program's processes is left."""
    watch()
    masks, mark, began = log.masks(program.env), processes.new_mark(), time.monotonic()
    log.add(f"$ {_command_line(program.command, masks)}", on_own_line=True)
    how = "was stopped"
    try:
        try:
            process = _start(program, mark)
        except (OSError, ValueError) as error:
            result = Result("not_started", masks.apply(f"could not start ({error})"))
        else:
            output = _Output(log, masks, _Lines(program.on_line))
            result = _see_through(process, program, output, mark, watch, track)
        how = result.how
        return result
    finally:
        log.add(f"[{how}, after {time.monotonic() - began:.1f} s]", on_own_line=True)


def _command_line(command: list[str] | str, masks: Masks) -> str:
    safe = masks.apply(command)
    line = safe if isinstance(safe, str) else shlex.join(safe)
    return line if len(line) <= _LONGEST_COMMAND_LINE else f"{line[:_LONGEST_COMMAND_LINE]} […]"


def _start(program: Program, mark: str) -> "subprocess.Popen[bytes]":
    """In a session of its own: Ctrl-C is for us to act on, and its `kill 0` must not reach us."""
    inherited = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
    marks = f"{inherited.get(MARKS_VARIABLE, '')} {mark}".strip()
    in_shell = isinstance(program.command, str)
    process = subprocess.Popen(
        program.command,
        shell=in_shell,
        cwd=program.cwd,
        env=(inherited if program.env is None else program.env) | {MARKS_VARIABLE: marks},
        stdin=subprocess.DEVNULL if program.input is None else subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if in_shell else subprocess.PIPE,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    processes.brand(process.pid, mark)
    return process


def _see_through(
    process: "subprocess.Popen[bytes]",
    program: Program,
    output: "_Output",
    mark: str,
    watch: Watch,
    track: Callable[[int], object],
) -> Result:
    def feed(pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:  # It need not read its input.
            pipe.write(program.input or b"")

    def record() -> None:
        with suppress(PlanstoreError):  # Without its row, recovery finds it by its mark.
            track(process.pid)

    tree, threads = processes.Tree([mark], [process.pid]), []
    try:
        threads.append(_thread(record))  # A busy store must not hold the program up.
        if process.stdin:
            threads.append(_thread(feed, process.stdin))
        for pipe, kept in ((process.stdout, output.stdout), (process.stderr, output.stderr)):
            if pipe:
                threads.append(_thread(output.read, pipe, kept))
        passed_limit = _wait(process, program, output, tree, watch)
    finally:
        output.lines.is_ending = True
        tree.end()
        deadline = time.monotonic() + _LONGEST_DRAINING
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
    output.lines.deliver()
    if passed_limit:
        return Result("timed_out", passed_limit, None, *output.texts())
    status = process.wait()
    return Result("failed" if status else None, _how_it_ended(status), status, *output.texts())


def _wait(
    process: "subprocess.Popen[bytes]",
    program: Program,
    output: "_Output",
    tree: processes.Tree,
    watch: Watch,
) -> str | None:
    """Wait until it has exited, or say which limit it has passed."""
    waiting, began = _thread(process.wait), time.monotonic()
    look_at = began
    while True:
        waiting.join(_TICK)
        if not waiting.is_alive():
            return None
        if output.lines.deliver():  # The program may have had to wait for that.
            output.last_read_at = time.monotonic()
        watch()
        now = time.monotonic()
        if now - output.last_read_at > program.idle_limit:
            return f"timed out, as it printed nothing for {program.idle_limit:g} s"
        if now - began > program.time_limit:
            return f"timed out, at its limit of {program.time_limit:g} s"
        if now >= look_at:
            tree.note_children()
            look_at = now + min(now - began, _LONGEST_BETWEEN_LOOKS)


def _how_it_ended(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


def _thread(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(None, work, "planstore-program", arguments, daemon=True)
    thread.start()
    return thread


class _Lines:
    """Takes the lines of a program's stdout from its reader to `on_line`, on the job's thread."""

    def __init__(self, on_line: Callable[[str], object] | None) -> None:
        self._on_line, self._unfinished = on_line, ""
        self._reads: deque[list[str]] = deque()
        self.is_ending = False

    def add(self, text: str, *, is_last: bool) -> None:
        """For the reader."""
        if self._on_line:
            *lines, rest = (self._unfinished + text).split("\n")
            self._unfinished = rest[:_LONGEST_EVENT]
            self._reads.append([*lines, rest] if is_last and rest else lines)
            while len(self._reads) > _MOST_READS_AHEAD and not self.is_ending:
                time.sleep(_TICK)

    def deliver(self) -> bool:
        """Call `on_line` for what has been read by now. Returns whether there was anything."""
        count = len(self._reads)
        for line in (line for _ in range(count) for line in self._reads.popleft()):
            cast(Callable[[str], object], self._on_line)(line)
        return count > 0


class _Output:
    """Takes a program's streams to its log."""

    def __init__(self, log: Log, masks: Masks, lines: _Lines) -> None:
        self._log, self._masks, self.lines = log, masks, lines
        self.last_read_at = time.monotonic()
        self.stdout, self.stderr, self._last = Excerpt(_KEPT, _KEPT), Excerpt(_KEPT, _KEPT), ""
        self._is_stream = False
        self._keeping = threading.Lock()

    def read(self, pipe: IO[bytes], kept: Excerpt) -> None:
        """Read a stream to its end."""
        utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        decoder, unmasked, unlogged = io.IncrementalNewlineDecoder(utf8, translate=True), "", ""
        with cast(io.BufferedReader, pipe) as reader:
            while data := reader.read1(_READ_SIZE):
                self.last_read_at = time.monotonic()
                text, unmasked = self._masks.split(unmasked + decoder.decode(data))
                to_log, unlogged = _split_off_event(unlogged + text)
                self._keep(kept, text, to_log)
        text = self._masks.apply(unmasked + decoder.decode(b"", final=True))
        self._keep(kept, text, unlogged + text, is_last=True)

    def texts(self) -> tuple[str, str, str]:
        """The two streams, and the end of what was logged."""
        with self._keeping:
            lines = self._last.strip("\n").split("\n")
            return str(self.stdout), str(self.stderr), "\n".join(lines[-_LINES_SHOWN:])

    def _keep(self, kept: Excerpt, text: str, to_log: str, *, is_last: bool = False) -> None:
        if "\x1b" in to_log:  # Masked again, since a secret may have had colour codes in it.
            to_log = self._masks.apply(_COLOUR.sub("", to_log))
        if '{"' in to_log:
            to_log = _MAY_BE_EVENT.sub(self._as_conversation, to_log)
        with self._keeping:
            kept.add(text)
            self._log.add(to_log)
            self._last = (self._last + to_log[-_SHOWN:])[-_SHOWN:]
        if kept is self.stdout:
            self.lines.add(text, is_last=is_last)

    def _as_conversation(self, line: re.Match[str]) -> str:
        with suppress(ValueError, RecursionError):
            # Again, since JSON has more ways to spell a secret than the masks know.
            event = self._masks.apply(json.loads(line[0]))
            if (text := conversations.of_event(event, is_first=not self._is_stream)) is not None:
                self._is_stream = True
                return text
        return line[0]


def _split_off_event(text: str) -> tuple[str, str]:
    """The text up to an unfinished line that may be an agent's event, and that line."""
    start = text.rfind("\n") + 1
    if text.startswith('{"', start) and len(text) - start < _LONGEST_EVENT:
        return text[:start], text[start:]
    return text, ""
