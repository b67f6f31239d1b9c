"""What differs between Linux, macOS and Windows."""

import ctypes
import os
import posixpath
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A fork starts at once, with all that is imported. Windows has none, and macOS's libraries break in one.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
MOST_PROCESSES = 61 if sys.platform == "win32" else sys.maxsize  # in a ProcessPoolExecutor
HAS_CHANGE_TIME = sys.platform != "win32"  # where `st_ctime` is when the file was made
SEPARATORS = os.sep + (os.altsep or "")


def with_slashes(path: str) -> str:
    return path.replace(os.sep, "/")


def join_path(folder: str, *names: str) -> str:
    """As `os.path.join`, but a URL has slashes on every system."""
    return (posixpath if "://" in folder else os.path).join(folder, *names)


def way_to(path: str, start: str) -> str:
    """The relative path, with slashes. To another drive there is none, so that is the absolute one."""
    try:
        return with_slashes(os.path.relpath(path, start))
    except ValueError:
        return with_slashes(os.path.abspath(path))


def processors() -> int:
    """Those that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


if sys.platform == "win32":
    import threading

    _seeking = threading.Lock()

    def register_at_fork(**_: object) -> None:
        """Nothing forks."""

    def physical_memory() -> int:
        # MEMORYSTATUSEX is eight words: its own size and the load, the total, and six that we do not read.
        status = (ctypes.c_uint64 * 8)(64)
        if not ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            raise ctypes.WinError()
        return status[1]

    def write_at(descriptor: int, content: memoryview, place: int) -> int:
        """As `os.pwrite`: any thread may call it, and the file's position stays."""
        with _seeking:
            position = os.lseek(descriptor, 0, os.SEEK_CUR)
            os.lseek(descriptor, place, os.SEEK_SET)
            try:
                return os.write(descriptor, content)
            finally:
                os.lseek(descriptor, position, os.SEEK_SET)

    def file_on_standard_input() -> str:
        """The file that the shell redirected, or the null device."""
        import msvcrt

        path = ctypes.create_unicode_buffer(1 << 15)  # the longest that Windows allows
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(0) if sys.stdin else None)
        is_a_file = ctypes.windll.kernel32.GetFinalPathNameByHandleW(handle, path, len(path), 0)
        return path.value if is_a_file else os.devnull

    def set_permissions(descriptor: int, mode: int) -> None:
        """A file takes its folder's."""

    @contextmanager
    def binding_first(symbols: tuple[str, ...]) -> Iterator[None]:
        """Each symbol is bound to a named library anyway."""
        yield

else:
    register_at_fork = os.register_at_fork
    set_permissions = os.fchmod
    write_at = os.pwrite

    def physical_memory() -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def file_on_standard_input() -> str:
        """A link to the file, if the shell redirected one."""
        return "/dev/fd/0"

    @contextmanager
    def binding_first(symbols: tuple[str, ...]) -> Iterator[None]:
        """What is imported stays out of the global scope, and comes before any of these symbols in it."""
        usual, global_scope = sys.getdlopenflags(), ctypes.CDLL(None)
        flags = os.RTLD_NOW | os.RTLD_LOCAL
        # Deep binding also bypasses a preloaded allocator or sanitizer, so it is used only where needed.
        # macOS, which lacks it, binds each symbol to a named library anyway.
        if any(hasattr(global_scope, symbol) for symbol in symbols):
            flags |= getattr(os, "RTLD_DEEPBIND", 0)
        sys.setdlopenflags(flags)
        try:
            yield
        finally:
            sys.setdlopenflags(usual)
