"""Pauses SQLite inside a checkpoint, by wrapping two methods of its file interface."""

import _sqlite3
import ctypes
from ctypes import CFUNCTYPE, POINTER, c_int, c_int64, c_void_p

# From sqlite3.h: the places of functions in `sqlite3_io_methods`, and the flags that they get.
_SHM_LOCK, _UNFETCH, _METHODS = 14, 18, 19
_MAIN_DATABASE, _CHECKPOINT_LOCK, _LOCK_EXCLUSIVELY = 0x100, 1, 2 | 8

_Open = CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(c_void_p), c_int, c_void_p)
_ShmLock = CFUNCTYPE(c_int, c_void_p, c_int, c_int, c_int)
_Unfetch = CFUNCTYPE(c_int, c_void_p, c_int64, c_void_p)

_in_use = []  # SQLite keeps pointers to these, so they must never be collected.


class _StartOfVfs(ctypes.Structure):
    _fields_ = [("numbers", c_int * 3), ("pointers", c_void_p * 3), ("open", c_void_p)]


def pause_in_first_checkpoint(pause):
    """In files that this process opens from now on. It cannot be undone, so use a child process.

    `pause` is called before the checkpoint takes its lock. If it then finds that the WAL's header
    has changed, `pause` is called again, before it looks at how much of the WAL is copied already.
    """
    library = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
    library.sqlite3_vfs_find.restype = POINTER(_StartOfVfs)
    vfs = library.sqlite3_vfs_find(None).contents
    real_open, real, wrapped = _Open(vfs.open), (c_void_p * _METHODS)(), (c_void_p * _METHODS)()
    has_begun = is_inside = False

    @_ShmLock
    def shm_lock(file, lock, count, flags):
        nonlocal has_begun, is_inside
        is_inside = not has_begun and (lock, count, flags) == (
            _CHECKPOINT_LOCK,
            1,
            _LOCK_EXCLUSIVELY,
        )
        if is_inside:
            has_begun = True
            pause()
        return _ShmLock(real[_SHM_LOCK])(file, lock, count, flags)

    @_Unfetch
    def unfetch(file, offset, page):
        if is_inside:
            pause()
        return _Unfetch(real[_UNFETCH])(file, offset, page)

    @_Open
    def open_file(vfs, name, file, flags, flags_out):
        result = real_open(vfs, name, file, flags, flags_out)
        if result == 0 and flags & _MAIN_DATABASE:
            real[:] = wrapped[:] = (c_void_p * _METHODS).from_address(file[0])[:]
            wrapped[_SHM_LOCK], wrapped[_UNFETCH] = _address(shm_lock), _address(unfetch)
            file[0] = ctypes.addressof(wrapped)
        return result

    _in_use.append(open_file)
    vfs.open = _address(open_file)


def _address(function):
    return ctypes.cast(function, c_void_p).value
