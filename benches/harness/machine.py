"""The hardware and software that a report was measured on."""

import os
import platform
import re
import sys
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def memory_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text(encoding="utf-8") if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    vectors = [flag for flag in ("avx2", "avx512f", "asimd", "sve") if flag in text.split()]
    return ", ".join([model[1] if model else platform.machine(), *vectors])


def describe() -> dict[str, str]:
    return {
        "Processor": _processor(),
        "Usable cores": str(usable_cores()),
        "Memory": f"{memory_bytes() / (1 << 30):.1f} GiB",
        "System": platform.platform(),
        "Python": platform.python_version(),
        "Load average at the start": f"{os.getloadavg()[0]:.2f}",
    }
