"""One model on many machines: `mpiexec -n 8 python -m outgrow.mpi train DATA... FLAGS`."""

import signal
import sys
import time
import traceback
from collections.abc import Iterator
from typing import NoReturn

from outgrow import _native

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as missing:
    raise ImportError(
        "outgrow.mpi needs mpi4py and an MPI library: pip install 'outgrow[mpi]', "
        "and pip install mpich if the system has none"
    ) from missing

_SECONDS_FOR_LAST_WORDS = 0.1


class _World:
    """The collective that the trainer calls. Each method yields until its messages are through."""

    def __init__(self) -> None:
        self._comm = MPI.COMM_WORLD
        self.rank = self._comm.Get_rank()
        self.ranks = self._comm.Get_size()

    def sum(self, own: bytes, sums: bytearray) -> Iterator[None]:
        yield from _until(self._comm.Iallreduce([own, MPI.UINT64_T], [sums, MPI.UINT64_T]))

    def exchange(self, outgoing: list[bytes], incoming: list[bytearray]) -> Iterator[None]:
        sent = b"".join(len(message).to_bytes(8, sys.byteorder) for message in outgoing)
        lengths = memoryview(bytearray(len(sent))).cast("Q")
        yield from _until(self._comm.Ialltoall([sent, MPI.UINT64_T], [lengths, MPI.UINT64_T]))
        for message, length in zip(incoming, lengths, strict=True):
            message.extend(bytes(length))
        # Most ranks have nothing for most others, so only the messages that exist are posted.
        yield from _until(
            *(self._comm.Irecv(message, rank) for rank, message in enumerate(incoming) if message),
            *(self._comm.Isend(message, rank) for rank, message in enumerate(outgoing) if message),
        )


def _until(*requests: MPI.Request) -> Iterator[None]:
    while not MPI.Request.Testall(requests):
        yield


def _end_all_ranks(code: int) -> NoReturn:
    if MPI.COMM_WORLD.Get_size() > 1:
        # The launcher drops what it has not yet passed on.
        sys.stderr.flush()
        time.sleep(_SECONDS_FOR_LAST_WORDS)
        MPI.COMM_WORLD.Abort(code)
    sys.exit(code)


def main() -> None:
    # The command handles Ctrl-C itself, and Python's handler would raise once it returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if MPI.Query_thread() < MPI.THREAD_SERIALIZED:
        print("error: this MPI library does not let threads take turns to call it", file=sys.stderr)
        _end_all_ranks(1)
    try:
        code = _native.run_command_line_as_rank(["outgrow", *sys.argv[1:]], _World())
    except BaseException:
        traceback.print_exc()
        code = 1
    if code != 0:
        _end_all_ranks(code)


if __name__ == "__main__":
    main()
