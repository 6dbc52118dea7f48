"""The processes of this machine. Where it cannot be sure, one is neither alive nor gone."""

import hashlib
import os
import socket
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import psutil

from planstore.db.interrupts import raise_if_interrupt

MAX_PID = 2**31 - 1


class Process(NamedTuple):
    """The start time tells a process from a later one with its pid."""

    pid: int
    start_time: str


def machine() -> str | None:
    """A key that only those processes share for which a pid and a start time mean the same.

    A host name is not enough, since containers can share one. None if there is no such key.
    """
    try:
        parts = _linux_identity() if psutil.LINUX else [str(round(psutil.boot_time()))]
    except OSError as error:
        raise_if_interrupt(error)
        return None
    if parts is None:
        return None
    return hashlib.sha256(repr([socket.gethostname(), *parts]).encode()).hexdigest()[:32]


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
        # On other systems, a start time can differ just because the clock has been set.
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


def _linux_identity() -> list[str] | None:
    if os.readlink("/proc/self") != str(os.getpid()):  # /proc is another pid namespace's.
        return None
    parts = [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/pid")]
    with suppress(FileNotFoundError):  # Older kernels have no time namespaces.
        parts.append(os.readlink("/proc/self/ns/time"))
    return parts


def _start_time(pid: int) -> str:
    """On Linux it is counted from the boot, which setting the clock does not change."""
    while True:
        booted = psutil.boot_time()
        process = psutil.Process(pid)
        # A process whose first thread has ended shows as a zombie while the others run.
        if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
            raise psutil.ZombieProcess(pid)
        started = process.create_time()
        if not psutil.LINUX:
            return f"{started:.2f}"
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
