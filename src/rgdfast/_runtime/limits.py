"""How many threads and how much memory this process may use."""

import functools
import math
import os
import re
import sys
from typing import Any

from rgdfast._checks import is_number
from rgdfast._system import physical_memory, processors

BLOCK_BYTES = 16 << 20  # for storage that has to be copied to be read


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def _cgroup_settings(controller: str, name: str) -> list[list[str]]:
    """The words of a setting, in this process's cgroup and each one above it."""
    folders = {f"/sys/fs/cgroup/{controller}"}
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            steps = path.split("/")
            folders.update(
                f"/sys/fs/cgroup/{controller}{'/'.join(steps[: depth + 1])}"
                for depth in range(len(steps))
            )
    settings = (_read(f"{folder}/{name}").split() for folder in sorted(folders))
    return [words for words in settings if words]


@functools.cache
def _cpu_quota() -> int:
    quotas = _cgroup_settings("", "cpu.max") + [
        quota + period
        for quota, period in zip(
            _cgroup_settings("cpu", "cpu.cfs_quota_us"),
            _cgroup_settings("cpu", "cpu.cfs_period_us"),
            strict=False,
        )
    ]
    shares = [int(quota) / int(period) for quota, period in quotas if quota.isdigit()]
    return math.ceil(min(shares, default=os.cpu_count() or 1))


def available_threads() -> int:
    """The least of the CPU affinity, the cgroup quota and OMP_NUM_THREADS."""
    limits = [_cpu_quota(), processors()]
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdigit() and int(requested):
        limits.append(int(requested))
    return min(limits)


@functools.cache
def installed_memory() -> int:
    """Not the free memory: that varies, and the route taken must not."""
    caps = _cgroup_settings("", "memory.max") + _cgroup_settings("memory", "memory.limit_in_bytes")
    return min([physical_memory()] + [int(words[0]) for words in caps if words[0].isdigit()])


def default_memory() -> int:
    return installed_memory() * 3 // 4


def lines_within(size: int, line_bytes: float) -> int:
    """At least one. Lines that take no memory have no limit."""
    return max(1, int(size / line_bytes)) if line_bytes else sys.maxsize


def parse_bytes(size: Any) -> int:
    if (type(size) is int or is_number(size)) and 1 <= size < math.inf:
        return int(size)
    match = re.fullmatch(r"(\d+\.?\d*) ?([KMGT])(I?)B?", str(size).strip().upper())
    if not match or not float(match[1]):
        raise ValueError(f"memory must be a number of bytes or a size like '2GB', not {size!r}.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2]) + 1))


def format_bytes(size: float) -> str:
    power = min(int(math.log(max(size, 1), 1000)), 4)
    return f"{size / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"
