"""The harness proper, which `benches/run` starts in the peers' environment."""

import argparse
import signal
import sys
from pathlib import Path

from harness import generate, options, registry, suites
from harness.files import HarnessError
from harness.shapes import SHAPES


def _generate(chosen: argparse.Namespace) -> None:
    rows = chosen.rows or SHAPES[chosen.shape].rows
    if chosen.seed < 0:
        raise HarnessError("--seed cannot be negative")
    if chosen.out == "-":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        generate.stream(chosen.shape, rows, sys.stdout.buffer, chosen.seed)
    else:
        generate.generate(chosen.shape, rows, Path(chosen.out), chosen.seed)


def main() -> int:
    chosen = options.parse(sys.argv[1:])
    # Unwind as for Ctrl-C, so that the running tool is stopped and its files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if chosen.command == "generate":
            _generate(chosen)
        elif chosen.command == "fetch":
            for name in chosen.names:
                print(registry.fetch(chosen.registry, name, chosen.data_cache).train.parent)
        else:
            return 0 if suites.run(chosen) else 1
    except (HarnessError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted; finished results are kept", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
