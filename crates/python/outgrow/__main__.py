"""The `outgrow` command."""

import signal
import sys

from outgrow import _native


def main() -> None:
    # The command handles Ctrl-C itself, and Python's handler would raise once it returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command_line(["outgrow", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
