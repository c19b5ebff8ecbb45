"""The figures of one suite, and the comparisons between its rows."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Point:
    rounds: int
    seconds: float
    loss: float


@dataclass
class Result:
    """One tool on one workload. A figure that was not measured is None."""

    workload: str
    tool: str
    version: str
    settings: str
    variant: str = ""
    cache: str = "warm"
    seconds: float | None = None
    every_run_seconds: list[float] = field(default_factory=list)
    cpu_seconds: float | None = None
    start_seconds: float | None = None
    load_seconds: float | None = None
    peak_bytes: int | None = None
    disk_read_bytes: int | None = None
    # Bytes a second from the end of loading to the end of the process, in cold runs.
    disk_rate: float | None = None
    metric: str | None = None
    loss: float | None = None
    curve: list[Point] = field(default_factory=list)
    model_sha256: str | None = None
    # Columns that only one suite has, by heading.
    extra: dict[str, float] = field(default_factory=dict)
    error: str | None = None

    @property
    def label(self) -> str:
        return f"{self.tool}, {self.variant}" if self.variant else self.tool


@dataclass
class Report:
    suite: str
    command: str
    started: str
    machine: dict[str, str]
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    complete: bool = False

    def _peers(self, result: Result) -> list[Result]:
        return [
            other
            for other in self.results
            if other.workload == result.workload and other.tool != "outgrow" and not other.error
        ]

    def speed_up(self, result: Result) -> float | None:
        """The time of the fastest peer on the same workload over this one's."""
        times = [peer.seconds for peer in self._peers(result) if peer.seconds]
        return min(times) / result.seconds if times and result.seconds else None

    def loss_gap(self, result: Result) -> float | None:
        """The share by which this loss exceeds the best peer's on the same workload."""
        losses = [peer.loss for peer in self._peers(result) if peer.loss]
        return result.loss / min(losses) - 1 if losses and result.loss is not None else None
