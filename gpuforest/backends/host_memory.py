"""How much more memory this process may take, within the limits of its container and its own."""

import sys
from collections.abc import Iterator
from pathlib import Path

UNASKED_BYTES = 2**26  # a job that needs less does not spend time on asking

# For each version of Linux's control groups: its folder, the files of the limit and of the use,
# and the prefix in memory.stat of cached files, which the kernel drops before it refuses memory.
_VERSION_2 = "", "memory.max", "memory.current", ""
_VERSION_1 = "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"


def free_bytes(with_swap: bool = False) -> int:
    import psutil

    free = [psutil.virtual_memory().available + (psutil.swap_memory().free if with_swap else 0)]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, n_bytes in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(limit - n_bytes)
        free += room_in_groups(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return max(0, int(min(free)))


def room_in_groups(memberships: Path, mount: Path) -> Iterator[int]:
    """What is left under the limit of each control group of the process, and of those above."""
    for line in _text(memberships).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        folder, limit_file, use_file, prefix = _VERSION_1 if controllers else _VERSION_2
        own = Path(path.lstrip("/"))
        for group in (mount / folder / x for x in (own, *own.parents)):
            limit, used = _text(group / limit_file), _text(group / use_file)
            if limit.isdecimal() and used.isdecimal():
                stats = dict(map(str.split, _text(group / "memory.stat").splitlines()))
                cached = (stats.get(f"{prefix}{x}_file", 0) for x in ("active", "inactive"))
                yield int(limit) - int(used) + sum(map(int, cached))


def _text(path: Path) -> str:
    """Empty for a group that the container does not show."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""
