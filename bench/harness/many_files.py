"""A pipelined client across many small files and a large one."""

import json
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator

from nfs_servers import NfsServer, Start, serving_data_set
from processes import Failure, cpu_seconds_in, machine_cpu_seconds, words
from stage import MIB, Measure, Sample, Stage


@dataclass(frozen=True)
class Calls:
    operation: str
    """It is one that bench/loads/nfs_files.cc knows."""
    depth: int
    connections: int = 1
    users: int = 1
    files: int | None = None
    """The default is all of them."""
    is_cold: bool = False


@dataclass
class Client:
    process: subprocess.Popen[str]
    server: NfsServer
    warmed: set[str] = field(default_factory=set)

    def answer(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line
        raise Failure("nfs_files has failed")

    def run(self, calls: Calls, files: int, seconds: int) -> dict[str, float]:
        print(calls.operation, files, calls.depth, calls.connections, calls.users, seconds,
              file=self.process.stdin, flush=True)
        report: dict[str, float] = json.loads(self.answer())
        return report

    def cpu_seconds(self) -> float:
        stat = Path(f"/proc/{self.process.pid}/stat").read_text(encoding="utf-8")
        return cpu_seconds_in(stat) + (self.server.process.cpu_seconds()
                                       if self.server.process else 0)


@contextmanager
def connect(stage: Stage, start: Start, on_rdma: bool) -> Iterator[Client]:
    server, folder = serving_data_set(stage, start)
    url = (f"{stage.scheme}://{stage.host}:{server.rdma_port}" if on_rdma
           else stage.tcp_url(server.tcp_port))
    command = [stage.load("nfs_files"), url, stage.tcp_url(server.mount_port), folder,
               stage.sizes.small_files]
    with subprocess.Popen(words(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        client = Client(process, server)
        client.answer()
        yield client


def warm(client: Client, operation: str, files: int) -> None:
    operation = "read-large-1m" if operation.startswith("read-large") else operation
    if operation not in client.warmed:
        client.run(Calls(operation, 16), files, 0)
        client.warmed.add(operation)


def pipelined(calls: Calls, unit: str, start: Start, on_rdma: bool = False) -> Measure:
    def measure(stage: Stage) -> Sample:
        client = stage.keep((connect, start, on_rdma), lambda: connect(stage, start, on_rdma))
        files = calls.files or stage.sizes.small_files
        # Earlier runs' write-back must not fall into this one.
        stage.run("sync", "--file-system", stage.disk)
        if calls.is_cold:
            stage.run("sh", "-c", "echo 3 >/proc/sys/vm/drop_caches")
            files //= 5
        else:
            warm(client, calls.operation, stage.sizes.small_files)
        meter = machine_cpu_seconds if stage.is_guest else client.cpu_seconds
        cpu, began = meter(), time.monotonic()
        report = client.run(calls, files, 0 if calls.is_cold else stage.seconds)
        cores = (meter() - cpu) / (time.monotonic() - began)
        rate = report["bytes_per_second"] / MIB if unit == "MiB/s" else report["calls_per_second"]
        is_counted = stage.is_guest or client.server.process
        return Sample(rate, cores * 1e6 / rate if is_counted else None)
    return measure
