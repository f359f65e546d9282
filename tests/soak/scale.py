"""Does each job at its usual size and at ten times that, on new daemons, and fails if processor
time or peak memory grows faster than the work. Build the target bench-loads first."""

import argparse
import fnmatch
import json
import os
import resource
import shutil
import sys
import time
from collections import namedtuple
from pathlib import Path

from daemons import Daemon, Failure, Process, wait_until, workplace

# For caches and noise. Work that is quadratic shows as 10.
TOLERANCE = 2
# Less memory than this is noise.
FLOOR_KIB = 1024

Cost = namedtuple("Cost", "daemon_s daemon_kib client_s client_kib")


def processor_seconds(daemon):
    return time.clock_gettime(~daemon.pid << 3 | 2)  # As clock_getcpuclockid(3) makes it.


class Trial:
    """A job prepares, calls `client` for what is measured, and returns how much work that was."""

    def __init__(self, build, work, scheme, gateway=False, index=False):
        self.build, self.work = build, work
        self.export = work / "export"
        self.export.mkdir()
        self.url = f"{scheme}://127.0.0.1:{3000 if gateway else 2000}"
        common = dict(allow="127.0.0.1", shards=1, max_connections_per_address=16384)
        server = Daemon(build, work, "server", **common,
                        listen="tcp://127.0.0.1:2000" if gateway else self.url)
        server.configure([(self.export, "no_root_squash" + ",force_index" * index)])
        self.daemons = [server]
        if gateway:
            self.daemons.append(Daemon(build, work, "gateway", listen=self.url, **common,
                                       forward=server.settings["listen"]))
            self.daemons[1].configure()

    def totals(self, memory):
        return (sum(map(processor_seconds, self.daemons)),
                sum(daemon.kib(memory) for daemon in self.daemons))

    def client(self, program, *arguments, until=None):
        for daemon in self.daemons:
            daemon.start()
        seconds, kib = self.totals("VmRSS")
        client = Process(program, self.work / "client.log")
        client.spawn(self.build / program, *arguments)
        if until:
            wait_until(until, lambda: client.check_alive() and until in client.output())
            client.process.kill()
        _, status, usage = os.wait4(client.pid, 0)
        if status != 0 and not until:
            raise Failure(f"{program} failed: {client.output()[-500:]}")
        # Closing is part of the cost.
        wait_until("the connections close",
                   lambda: all(len(daemon.descriptors()) < 50 for daemon in self.daemons))
        after, peak = self.totals("VmHWM")
        self.cost = Cost(after - seconds, max(peak - kib, FLOOR_KIB),
                         usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
        for daemon in self.daemons:
            daemon.stop()
        return client.output()

    def rdmarpc(self, *arguments):
        return self.client("cmd/rdmarpc/rdmarpc", *arguments, "--spin", "0")

    def idle(self, count):
        self.client("bench/idle_clients", self.url, count, until="ready")
        return count

    def busy(self, count):
        return json.loads(self.rdmarpc("bench", self.url, "--connections", count, "--op", "write",
                                       "--size", "16K", "--seconds", 2, "--json"))["calls"]

    def ls(self, count):
        for number in range(count):
            os.mknod(self.export / f"file-{number}")
        listed = self.rdmarpc("ls", "--long", f"{self.url}{self.export}").count("\n")
        if listed != count:
            raise Failure(f"listed {listed} of {count}")
        return count

    def put(self, mebibytes):
        with (self.work / "file").open("wb") as file:
            file.truncate(mebibytes << 20)
        self.rdmarpc("put", self.work / "file", f"{self.url}{self.export}")
        return mebibytes

    def get(self, mebibytes):
        with (self.export / "file").open("wb") as file:
            file.truncate(mebibytes << 20)
        self.rdmarpc("get", f"{self.url}{self.export}/file", "/dev/null")
        return mebibytes


def cases():
    """The name, the job, its usual size, and the set-up."""
    for scheme in ("rdma+tcp", "tcp"):
        for job, size in ((Trial.idle, 500), (Trial.busy, 20), (Trial.ls, 20_000),
                          (Trial.put, 100), (Trial.get, 100)):
            yield f"{job.__name__}-{scheme}", job, size, {"scheme": scheme}
    yield "ls-index", Trial.ls, 20_000, {"scheme": "rdma+tcp", "index": True}
    for job, size in ((Trial.ls, 20_000), (Trial.put, 100), (Trial.get, 100)):
        yield f"{job.__name__}-gateway", job, size, {"scheme": "rdma+tcp", "gateway": True}


def measure(options, work, job, size, setup):
    """The least of each cost: time for one unit of work, and memory for one of size."""
    costs = []
    for _ in range(options.repeat):
        (work / "trial").mkdir()
        trial = Trial(options.build.resolve(), work / "trial", **setup)
        done = job(trial, size)
        costs.append([cost / each for cost, each in zip(trial.cost, (done, size, done, size))])
        shutil.rmtree(work / "trial")
    return Cost(*map(min, zip(*costs)))


def main():
    parser = argparse.ArgumentParser("tests/soak/scale", description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("glob", nargs="?", default="*", help="the cases to run")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    chosen = [case for case in cases() if fnmatch.fnmatch(case[0], options.glob)]
    if not chosen:
        parser.error(f"the cases are {', '.join(case[0] for case in cases())}")
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    print(f"Cost per unit at ten times the size, over that at the usual size (at most {TOLERANCE})")
    print(f"{'':14}{'size':>6}", *(f"{field:>10}" for field in Cost._fields))
    failed = False
    with workplace() as work:
        for name, job, size, setup in chosen:
            usual, tenfold = (measure(options, work, job, size * times, setup) for times in (1, 10))
            ratios = [large / small for small, large in zip(usual, tenfold)]
            too_fast = max(ratios) > TOLERANCE
            failed |= too_fast
            print(f"{name:14}{size:6}", *(f"{ratio:10.2f}" for ratio in ratios),
                  "GROWS FASTER" * too_fast, flush=True)
    return int(failed)


sys.exit(main())
