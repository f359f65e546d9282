"""Where measurements are made, and what each one gives."""

import array
import json
import shlex
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, ContextManager, Hashable, Iterator, Sequence, TypeVar

from processes import Failure, Run, Server, Words, drive, run, words

MIB = 1 << 20
RDMA_PORT = 20049
TCP_PORT = 20050
PEER_PORT = 20051
MOUNT_PORT = 20052


@dataclass(frozen=True)
class Sample:
    value: float
    cpu_us: float | None = None
    """For one call, or for one MiB of a stream, on both ends together."""


@dataclass(frozen=True)
class Sizes:
    small_files: int = 100_000
    large_mib: int = 3072
    job_files: int = 2000
    checkpoint_mib: int = 1024
    """It is for each rank."""
    open_files: int | None = None
    """The daemon's limit on descriptors, if it is not to have the usual one."""


# The limit is lowered with the data set, so that the daemon cannot keep every file open.
GUEST_SIZES = Sizes(4000, 64, 100, 16, open_files=4096)

T = TypeVar("T")


@dataclass(frozen=True)
class Stage:
    build: Path
    work: Path
    """A folder on the servers' machine."""
    seconds: int
    host: str = "127.0.0.1"
    scheme: str = "rdma+tcp"
    shell: Sequence[str] = ()
    """Runs a command line on the servers' machine, if that is another."""
    client: str = "127.0.0.1"
    is_guest: bool = False
    _ends: ExitStack = field(default_factory=ExitStack)
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def sizes(self) -> Sizes:
        return GUEST_SIZES if self.is_guest else Sizes()

    @property
    def disk(self) -> Path:
        """Holds the data set."""
        return self.work / "disk" if self.is_guest else self.work

    @contextmanager
    def group(self) -> Iterator[None]:
        with self._ends:
            yield
        self._kept.clear()

    def keep(self, key: Hashable, make: Callable[[], ContextManager[T]]) -> T:
        """Enters what `make` gives once, and leaves it at the end of group()."""
        if key not in self._kept:
            self._kept[key] = self._ends.enter_context(make())
        kept: T = self._kept[key]
        return kept

    def run(self, *command: object, feed: str = "") -> str:
        """Runs a command on the servers' machine."""
        return run(*([*self.shell, shlex.join(words(command))] if self.shell else command),
                   feed=feed)

    def need_rpcbind(self) -> None:
        """Ganesha and the kernel's server need one for NFSv3."""
        try:
            self.run("rpcinfo", "-T", "tcp", "127.0.0.1", 100000)
        except Failure:
            script = ("mkdir -p /run/rpcbind; (until rpcinfo; do sleep 0.1; done) & "
                      "exec rpcbind -f")
            self.keep("rpcbind", lambda: self.serve(["sh", "-c", script], "portmapper"))

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}:{RDMA_PORT}"

    def tcp_url(self, port: int = TCP_PORT) -> str:
        return f"tcp://{self.host}:{port}"

    def load(self, name: str) -> Path:
        return self.build / "bench" / name

    def serve(self, command: Words, ready: str) -> Server:
        return Server(command, ready, self.shell)

    def daemon(self, *options: object, prefix: Words = ()) -> Server:
        return self.serve([*prefix, self.build / "cmd/rdmarpcd/rdmarpcd", "--listen", self.url,
                           "--listen", self.tcp_url(), "--allow", self.client, "--admin", "off",
                           "--no-rpcbind", *options], r"\bready\b")

    def exporting_daemon(self, export: Path) -> Server:
        return self.daemon("--export-with", export, "insecure,no_root_squash", "--state-dir",
                           self.work / "state")

    def echo(self, server: Server, *options: object) -> Run:
        bench = [self.build / "cmd/rdmarpc/rdmarpc", "bench", self.url, "--json", *options]
        return drive([*bench, "--seconds", self.seconds], self.seconds, [server])


Measure = Callable[[Stage], Sample]


def figure(ended: Run, unit: str) -> Sample:
    """From a report like that of `rdmarpc bench --json`."""
    report = json.loads(ended.output)
    calls = report["calls_per_second"]
    value = {"us": report["latency_us"]["p50"], "calls/s": calls,
             "MiB/s": report["bytes_per_second"] / MIB}[unit]
    return Sample(value, ended.cores * 1e6 / calls)


def write_test_file(path: Path, size: int) -> None:
    """Each 64-bit word holds its own offset."""
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(array.array("Q", range(0, size, 8)).tobytes())
        run("sync", path)
