"""The memory available to this process, so that a job that cannot fit is rejected before it starts."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
lazy import ctypes

lazy import psutil

from recommendare import limits
from recommendare.errors import LimitError

# The limit's file and the `memory.stat` key of anonymous memory, by controller (empty in cgroup v2).
_CGROUP_CONTROLLERS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def require_memory(required_bytes: float, job: str, advice: str = "Free some, or use less data.") -> None:
    """Check that a job fits in memory.

    Args:
        required_bytes: What the job allocates beyond the process's current usage.
        job: The subject of the error message, such as "Reading ratings.csv".
        advice: The message's last sentence.

    Raises:
        LimitError: If less memory is available.
    """
    if required_bytes < limits.MIN_CHECKED_MEMORY_BYTES:
        return
    if required_bytes > (available_bytes := get_available_memory()):
        raise LimitError(
            f"{job} needs about {required_bytes / 1e9:.1f} GB of memory, "
            f"and {available_bytes / 1e9:.1f} GB is free. {advice}"
        )


def trim_heap() -> None:
    """Return freed memory to the operating system after a large job; glibc retains small freed blocks."""
    if sys.platform == "linux":
        # musl has no `malloc_trim`.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)


def get_available_memory() -> int:
    """Return the fewest bytes that the machine, a container's cgroups and `ulimit` leave to this process."""
    if sys.platform != "linux":
        # macOS and Windows compress memory and grow swap on demand, so free memory says little.
        return psutil.virtual_memory().total
    process = psutil.Process()
    usage = process.memory_info()
    candidates = [psutil.virtual_memory().available + psutil.swap_memory().free]
    candidates += iter_cgroup_available_memory()
    for resource, used_bytes in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
        if (soft_limit := process.rlimit(resource)[0]) > 0:
            candidates.append(soft_limit - used_bytes)
    return max(0, min(candidates))


def iter_cgroup_available_memory(
    membership_file: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """Yield the bytes left in each enclosing cgroup. The page cache is reclaimable, so it counts as free."""
    with suppress(OSError):
        for line in membership_file.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller not in _CGROUP_CONTROLLERS:
                continue
            limit_file, usage_key = _CGROUP_CONTROLLERS[controller]
            innermost = Path(path.lstrip("/"))
            for cgroup in (root / controller / part for part in (innermost, *innermost.parents)):
                # An unlimited cgroup says `max`, and a container hides the cgroups above its own.
                with suppress(OSError, ValueError, KeyError):
                    usage = dict(map(str.split, (cgroup / "memory.stat").read_text().splitlines()))
                    yield int((cgroup / limit_file).read_text()) - int(usage[usage_key])
