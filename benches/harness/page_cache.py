"""Puts files into the page cache for warm runs, and keeps them out of it for cold ones."""

import os
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.files import HarnessError

BLOCK_BYTES = 4 << 20
EVICTION_SECONDS = 0.05


def warm(path: Path) -> None:
    block = bytearray(BLOCK_BYTES)
    with path.open("rb", buffering=0) as file:
        while file.readinto(block):
            pass


def evict(path: Path, *, flush: bool = False) -> None:
    """Drop a file's cached pages. Mapped pages stay; dirty ones stay until they are written."""
    if sys.platform != "linux":
        raise HarnessError("cold runs need Linux")
    if not stat.S_ISREG(path.stat().st_mode):
        return
    with path.open("rb", buffering=0) as file:
        if flush:
            os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk_read_bytes(process: int) -> int:
    """Bytes that the process has fetched from storage, as opposed to the page cache."""
    fields = Path(f"/proc/{process}/io").read_text(encoding="ascii").split()
    return int(fields[fields.index("read_bytes:") + 1])


def sequential_rate(folder: Path, size: int) -> float:
    """Bytes a second at which the disk under `folder` reads one file: the median of three."""
    block = os.urandom(BLOCK_BYTES)
    blocks = max(1, size // BLOCK_BYTES)
    rates = []
    with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(blocks):
            file.write(block)
        for _ in range(3):
            evict(Path(file.name), flush=True)
            before, started = disk_read_bytes(os.getpid()), time.monotonic()
            warm(Path(file.name))
            rates.append(blocks * BLOCK_BYTES / (time.monotonic() - started))
            if disk_read_bytes(os.getpid()) - before < blocks * BLOCK_BYTES / 2:
                raise HarnessError(f"reads in {folder} do not reach a disk: move --scratch")
    return sorted(rates)[1]


def files_in_use(folder: Path, process: int) -> Iterator[Path]:
    """The files under `folder`, including those without a name that `process` holds open."""
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names)
    with suppress(OSError):
        for link in Path(f"/proc/{process}/fd").iterdir():
            with suppress(OSError):
                target = link.readlink()
                if target.is_relative_to(folder) and target.name.endswith(" (deleted)"):
                    yield link


class Evictor:
    """Evicts a running tool's files over and over, and follows how much it reads from disk."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._readings: list[tuple[float, int]] = []

    @contextmanager
    def following(self, process: int) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._evict_until, args=(stop, process))
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _evict_until(self, stop: threading.Event, process: int) -> None:
        while not stop.wait(EVICTION_SECONDS):
            # Files, and in the end the process itself, can vanish at any moment.
            for path in files_in_use(self._folder, process):
                with suppress(OSError):
                    evict(path)
            with suppress(OSError):
                self._readings.append((time.monotonic(), disk_read_bytes(process)))

    def rate_since(self, moment: float) -> float | None:
        """Bytes a second read from disk after `moment`, if there was time to tell."""
        readings = [reading for reading in self._readings if reading[0] >= moment]
        if len(readings) < 2:
            return None
        (began, first), (ended, last) = readings[0], readings[-1]
        return (last - first) / (ended - began)
