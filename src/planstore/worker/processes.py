"""The processes of this machine. Where it cannot be sure, one is neither alive nor gone."""

import functools
import hashlib
import os
import secrets
import socket
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import psutil

from planstore.db.interrupts import raise_if_interrupt

MAX_PID = 2**31 - 1
#: All that a program starts inherits it. It has a mark for each program that a process is part of.
MARKS_VARIABLE = "PLANSTORE_PROGRAMS"

#: The seconds from SIGTERM to SIGKILL. A loop that is interrupted waits for 3.
_GRACE = 2
_LONGEST_KILLING = 5
_PAUSE = 0.02
_SPARE_LIMIT: int | None = getattr(psutil, "RLIMIT_LOCKS", None)
_HAS_SESSIONS = hasattr(os, "getsid")


class Process(NamedTuple):
    """The start time tells a process from a later one with its pid."""

    pid: int
    start_time: str

    @property
    def mark(self) -> str:
        """How the marks of all the programs that it starts begin."""
        return f"{self.pid}@{self.start_time}/"


def machine() -> str | None:
    """A key that only those processes share for which a pid and a start time mean the same.

    Neither the network nor the clock changes it. None if there is no such key.
    """
    try:
        parts = _linux_identity() if psutil.LINUX else _other_identity()
    except OSError as error:
        raise_if_interrupt(error)
        return None
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32] if parts else None


def find(pid: int) -> Process | None:
    """The process that has this pid now, if one can be seen."""
    try:
        return Process(pid, _start_time(pid))
    except (psutil.Error, OSError) as error:
        raise_if_interrupt(error)
        return None


def is_alive(process: Process) -> bool:
    """Whether it surely exists. A stopped one does."""
    return find(process.pid) == process


def is_gone(process: Process) -> bool:
    """Whether it has surely ended."""
    try:
        # On the BSDs, a start time can differ just because the clock has been set.
        return _start_time(process.pid) != process.start_time and psutil.LINUX
    except psutil.ZombieProcess:
        return True
    except psutil.NoSuchProcess:
        return not _is_hidden(process.pid)
    except (psutil.Error, OSError) as error:
        raise_if_interrupt(error)
        return False


def has_run_since(pid: int, moment: datetime) -> bool:
    """For a process whose start time was not noted: whether the one with its pid is that old."""
    try:
        return find(pid) is not None and psutil.Process(pid).create_time() <= moment.timestamp()
    except psutil.Error:
        return False


class Tree:
    """Programs, with all that they have started.

    A process that has forked away is known by its program's `new_mark`, or by the start of that,
    its owner's mark. One that has lost it is known by its session, or from `note_children`.
    """

    def __init__(self, marks: Collection[str], root_pids: Iterable[int]) -> None:
        self._marks, self._brands = tuple(marks), set(map(_as_number, marks))
        self._known: set[psutil.Process] = set()
        for pid in root_pids:
            with suppress(psutil.Error):
                self._known.add(psutil.Process(pid))
        self._roots = list(self._known)

    def note_children(self) -> None:
        """Remember the roots' descendants, whose parents may be gone by the end."""
        self._known = set(filter(_is_running, self._known))
        for root in self._roots:
            with suppress(psutil.Error):
                self._known.update(root.children(recursive=True))

    def end(self) -> None:
        """Send SIGTERM to them all, and SIGKILL to what stays. On Windows the first is final."""
        members = self._members()
        _signal(psutil.Process.terminate, members)
        deadline = time.monotonic() + _GRACE
        while any(map(_is_running, members)) and time.monotonic() < deadline:
            time.sleep(_PAUSE)
        deadline = time.monotonic() + _LONGEST_KILLING
        while members and time.monotonic() < deadline:
            members = _signal(psutil.Process.kill, self._members())

    def _members(self) -> set[psutil.Process]:
        """One look can miss a process that is in the middle of a fork or an exec."""
        if not (found := self._look()):
            time.sleep(_PAUSE)
            found = self._look()
        self._known |= found
        return found

    def _look(self) -> set[psutil.Process]:
        found, children = [], defaultdict(list)
        for pid in set(psutil.pids()) - {0, os.getpid()}:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                children[process.ppid()].append(process)
                if process in self._known or self._is_in_session(pid) or self._is_marked(process):
                    found.append(process)
        for parent in found:
            # On Windows, a process goes on naming a parent whose pid has since been reused.
            found += (each for each in children.pop(parent.pid, ()) if _is_older(parent, each))
        return set(filter(_is_running, found))

    def _is_in_session(self, pid: int) -> bool:
        return _HAS_SESSIONS and any(os.getsid(pid) == root.pid for root in self._roots)

    def _is_marked(self, process: psutil.Process) -> bool:
        if _SPARE_LIMIT is not None:
            with suppress(psutil.Error, OSError):
                number, _ = process.rlimit(_SPARE_LIMIT)
                if self._brands & {number, number >> 32}:
                    return True
        marks = process.environ().get(MARKS_VARIABLE, "")
        return any(each.startswith(self._marks) for each in marks.split())


def new_mark() -> str:
    """For a program that this process is about to start."""
    owner = find(os.getpid()) or Process(os.getpid(), "unknown")
    return owner.mark + secrets.token_hex(8)


def brand(pid: int, mark: str) -> None:
    """On Linux, also put a mark in a limit that the kernel no longer uses, and children inherit.

    A daemon that sets its title, as Redis and nginx do, overwrites its environment.
    """
    if _SPARE_LIMIT is not None:
        with suppress(psutil.Error, OSError, ValueError):
            process = psutil.Process(pid)
            process.rlimit(_SPARE_LIMIT, (_as_number(mark), process.rlimit(_SPARE_LIMIT)[1]))


def _as_number(mark: str) -> int:
    """31 bits for the owner, followed by 32 for the program, if the mark names one."""
    owner, _, program = mark.partition("/")
    of_owner = zlib.crc32(owner.encode()) >> 1
    return of_owner << 32 | zlib.crc32(program.encode()) if program else of_owner


def _signal(
    send: Callable[[psutil.Process], None], processes: Iterable[psutil.Process]
) -> set[psutil.Process]:
    """Returns those that got the signal. Another user's cannot."""
    reached = set()
    # The oldest first, or a shell could see its child end, and begin its next command.
    for process in sorted(processes, key=_birth):
        with suppress(psutil.Error):
            send(process)
            reached.add(process)
    return reached


def _birth(process: psutil.Process) -> tuple[float, int]:
    with suppress(psutil.Error):
        return process.create_time(), process.pid
    return 0, process.pid


def _is_older(parent: psutil.Process, child: psutil.Process) -> bool:
    return not psutil.WINDOWS or parent.create_time() <= child.create_time()


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and not _is_zombie(process)
    return False


def _is_zombie(process: psutil.Process) -> bool:
    """A process whose first thread has ended shows as a zombie while the others run."""
    return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1


def _linux_identity() -> list[str] | None:
    if os.readlink("/proc/self") != str(os.getpid()):  # /proc is another pid namespace's.
        return None
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    parts = [_static_host_name(), boot, os.readlink("/proc/self/ns/pid")]
    with suppress(FileNotFoundError):  # Older kernels have no time namespaces.
        parts.append(os.readlink("/proc/self/ns/time"))
    return parts


def _static_host_name() -> str:
    """It tells the clones of a running machine apart. The kernel's name may follow the network."""
    with suppress(FileNotFoundError):
        return Path("/etc/hostname").read_text(errors="replace").strip()
    return ""


@functools.cache
def _other_identity() -> list[str] | None:
    """Start times there are not counted from the boot, so the key need not change with it."""
    with suppress(ImportError, RuntimeError):
        import machineid  # It is not installed on Linux.

        # Copies of a Windows image share its id. There, the host name does not follow the network.
        return [machineid.id(), socket.gethostname() if psutil.WINDOWS else ""]
    return None


def _start_time(pid: int) -> str:
    """A value for the start that setting the clock does not change."""
    while True:
        booted = psutil.boot_time()
        process = psutil.Process(pid)
        if _is_zombie(process):
            raise psutil.ZombieProcess(pid)
        if not psutil.LINUX:
            # `create_time` follows the clock on macOS. psutil hashes the kernel's own value.
            return str(hash(process))
        started = process.create_time()
        if psutil.boot_time() == booted:  # Or else the clock was set just now.
            return f"{started - booted:.2f}"


def _is_hidden(pid: int) -> bool:
    """/proc can be mounted so that it leaves out other users' processes."""
    if not psutil.LINUX:
        return False
    try:
        os.getpgid(pid)
    except OSError as error:
        raise_if_interrupt(error)
        return not isinstance(error, ProcessLookupError)
    return True
