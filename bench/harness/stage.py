"""Where measurements are made, and what each one gives."""

import array
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from processes import Run, Server, Words, drive, run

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
class Stage:
    build: Path
    work: Path
    seconds: int
    host: str = "127.0.0.1"
    scheme: str = "rdma+tcp"
    shell: Sequence[str] = ()
    """Runs a command line on the servers' machine, if that is another."""

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}:{RDMA_PORT}"

    def tcp_url(self, port: int = TCP_PORT) -> str:
        return f"tcp://{self.host}:{port}"

    def load(self, name: str) -> Path:
        return self.build / "bench" / name

    def serve(self, command: Words, ready: str) -> Server:
        return Server(command, ready, self.shell)

    def daemon(self, *options: object) -> Server:
        allow = "0.0.0.0/0" if self.shell else self.host
        admin = "off" if self.shell else f"unix:{self.work}/admin"
        return self.serve([self.build / "cmd/rdmarpcd/rdmarpcd", "--listen", self.url, "--listen",
                           self.tcp_url(), "--allow", allow, "--admin", admin, "--no-rpcbind",
                           *options], r"\bready\b")

    def exporting_daemon(self, export: Path) -> Server:
        squash = "no_root_squash" if self.shell or os.geteuid() == 0 else "all_squash"
        return self.daemon("--export-with", export, f"insecure,{squash}", "--state-dir",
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
