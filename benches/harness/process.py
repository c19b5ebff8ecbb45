"""Runs a tool as a whole process and measures it from outside."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.files import HarnessError

LAUNCHER = Path(__file__).with_name("launch.py")

# Given the tool's process id, returns what is to go on for as long as the tool runs.
Companion = Callable[[int], AbstractContextManager[object]]


class ToolError(HarnessError):
    """One tool failed. The suite records that and goes on."""


@dataclass(frozen=True)
class Usage:
    # On the monotonic clock, which all processes share.
    started: float
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    disk_read_bytes: int
    output: str


def measure(
    command: Sequence[str],
    *,
    variables: Mapping[str, str] | None = None,
    timeout: float | None = None,
    companion: Companion | None = None,
) -> Usage:
    reading, writing = os.pipe()
    with (
        open(reading, encoding="ascii") as report,
        tempfile.TemporaryFile("w+", errors="replace") as output,
        tempfile.TemporaryFile("w+", errors="replace") as errors,
    ):
        try:
            launcher = subprocess.Popen(
                [sys.executable, "-I", "-S", str(LAUNCHER), str(writing), *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                pass_fds=[writing],
                env={**os.environ, **(variables or {})},
            )
        finally:
            os.close(writing)
        child, started = report.readline().split()
        try:
            with companion(int(child)) if companion else nullcontext():
                launcher.wait(timeout)
        except subprocess.TimeoutExpired:
            raise ToolError(f"stopped after {timeout:g} s (--timeout)") from None
        finally:
            if launcher.poll() is None:
                with suppress(ProcessLookupError):
                    os.kill(int(child), signal.SIGKILL)
                launcher.wait()
        status, seconds, cpu_seconds, peak, disk = report.readline().split()
        output.seek(0)
        errors.seek(0)
        if status != "0":
            raise ToolError(_failure(int(status), errors.read()))
        return Usage(
            float(started), float(seconds), float(cpu_seconds), int(peak), int(disk), output.read()
        )


def _failure(status: int, errors: str) -> str:
    cause = f"killed by {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
    return "\n".join([cause, *errors.strip().splitlines()[-8:]])
