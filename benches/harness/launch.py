"""Runs one command and reports its time and peak memory: `launch.py FD COMMAND...`.

The kernel's figure for a child's peak starts from the size of the process that forked it. So the
harness, which may hold gigabytes, forks nothing that it measures; this script of a few MiB does.
It writes two lines to FD: the child's id and starting time, then what the child used.
"""

import os
import sys
import time


def main() -> None:
    report, command = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(report, False)
    started = time.monotonic()
    child = os.fork()
    if child == 0:
        try:
            os.execvp(command[0], command)
        except OSError as error:
            os.write(2, f"cannot run {command[0]}: {error.strerror}\n".encode())
        os._exit(127)
    os.write(report, f"{child} {started}\n".encode())
    _, status, usage = os.wait4(child, 0)
    figures = (
        os.waitstatus_to_exitcode(status),
        time.monotonic() - started,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        usage.ru_inblock * 512,
    )
    os.write(report, " ".join(map(str, figures)).encode() + b"\n")


if __name__ == "__main__":
    main()
