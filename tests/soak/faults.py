"""What goes wrong. A lasting fault yields once a client has felt it, and is undone after that."""

import errno
import os
import re
import resource
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from daemons import Failure, Process, run

NONLOCAL_BIND = Path("/proc/sys/net/ipv4/ip_nonlocal_bind")
NEIGHBOURS = Path(__file__).resolve().parents[2] / "bench/harness/neighbours.py"


def kill_client(stage, load):
    # It answers with SIGKILL; kill.h says why.
    load.stop(signal.SIGUSR1)
    stage.start_load(load)


def restart(stage, daemon, number):
    daemon.stop(number)
    stage.pass_time(0.2)
    stage.start_daemon(daemon)


def reload(stage, daemon, starved=False):
    def outcomes():
        return re.findall(r"reloaded on SIGHUP|the reload failed", daemon.output())

    for good in (False, True):
        before = len(outcomes())
        stage.configure(daemon, **({} if good else {"no_such_key": 1}))
        daemon.process.send_signal(signal.SIGHUP)
        stage.wait_until(f"{daemon.name} reloads", lambda: len(outcomes()) > before)
        if (outcomes()[-1] == "reloaded on SIGHUP") != good and not (good and starved):
            raise Failure(f"{daemon.name} {'refused a good' if good else 'took a bad'} file")


@contextmanager
def rxe_without_loopback(interfaces):
    """rxe hands itself the packets for its own hardware address, whatever the routes say. Once
    that address has changed, each QP fails as it next sends, and its peer is told nothing."""
    usual = {name: Path(f"/sys/class/net/{name}/address").read_text().strip()
             for name in interfaces}
    for name in interfaces:
        run("ip", "link", "set", name, "address", "02:00:00:00:00:01")
    yield
    for name in interfaces:
        run("ip", "link", "set", name, "address", usual[name])


@contextmanager
def cut_path(stage, kind):
    """Nobody is disconnected. The session shows that it is cut, and other clients just wait."""
    address = stage.addresses[kind]
    # A blackhole makes connect() fail with EINVAL, which even a hard mount takes as final.
    route = ["unreachable", f"{address}/32", "table", "local"]

    def is_up():
        return getattr(stage.session.streams[0].header(), f"{kind}_is_up")

    stage.wait_until(f"the session has its path to {address}", is_up)
    # Or a daemon that restarts meanwhile would not find its address.
    NONLOCAL_BIND.write_text("1")
    run("ip", "route", "prepend", *route)
    with rxe_without_loopback(stage.rxe_interfaces if kind == "rdma" else []):
        stage.wait_until(f"the session loses its path to {address}", lambda: not is_up())
        yield
    run("ip", "route", "delete", *route)
    NONLOCAL_BIND.write_text("0")


@contextmanager
def starve(stage, daemon, kind, limits):
    """Lowers a limit step by step, so that different calls are the first to go without."""
    process = daemon.process
    usual = resource.prlimit(process.pid, kind)
    for limit in limits:
        resource.prlimit(process.pid, kind, (limit, usual[1]))
        stage.pass_time(0.15)
    # Whatever is open or mapped goes on working, so it takes a newcomer to be sure of a refusal.
    load = stage.through[daemon][0]
    before = load.count("setbacks")
    kill_client(stage, load)
    stage.wait_until(f"{load.name} is put off", lambda: load.count("setbacks") > before)
    yield
    if daemon.process is process:
        resource.prlimit(process.pid, kind, usual)


def starve_descriptors(stage, daemon):
    count = len(daemon.descriptors())
    limits = sorted((stage.random.randrange(8, 100) for _ in range(6)), reverse=True)
    return starve(stage, daemon, resource.RLIMIT_NOFILE,
                  [count * percent // 100 + 8 for percent in limits] + [8])


def starve_memory(stage, daemon):
    size = daemon.kib("VmSize") << 10
    return starve(stage, daemon, resource.RLIMIT_AS, [size, size - (4 << 20), size // 2])


def starve_heap(stage, daemon):
    """The daemon may end over this, as long as no client is failed or left waiting."""
    def has_ended():
        return process.poll() is not None

    # While it is new, and given no room in advance, its heap still has to grow.
    with mock.patch.dict(os.environ, MALLOC_TOP_PAD_="0"):
        restart(stage, daemon, signal.SIGTERM)
    stage.pass_time(0.3)
    process, daemon.process = daemon.process, None
    usual = resource.prlimit(process.pid, resource.RLIMIT_DATA)
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (1, usual[1]))
    stage.pass_time(1)
    if not has_ended():
        resource.prlimit(process.pid, resource.RLIMIT_DATA, usual)
        stage.await_progress(unless=has_ended)
        process.kill()
    # gRPC aborts where it cannot allocate.
    if process.wait() not in (-signal.SIGKILL, -signal.SIGABRT) and (
            process.returncode != 1 or "out of memory" not in daemon.output()):
        raise Failure(f"{daemon.name} has ended with status {process.returncode}")
    stage.start_daemon(daemon)


@contextmanager
def bad_neighbours(stage, kind):
    """The polite clients must make progress while the server has a backlog of the neighbours'."""
    def backlog():
        connections = stage.server.ask("connections")["connections"]
        return sum(each["calls_in_flight"] for each in connections
                   if each["peer"].startswith("127.0.1."))

    neighbours = Process(f"{kind} neighbours", stage.work / "neighbours.log")
    export = [stage.public] if kind == "greedy" else []
    neighbours.spawn(sys.executable, "-B", NEIGHBOURS, kind, stage.addresses["tcp"], 2049, *export)
    for polite_steps in (lambda: None, stage.await_progress):
        polite_steps()
        stage.wait_until(f"the {neighbours.name} have calls waiting",
                         lambda: neighbours.check_alive() and backlog() >= 50)
    yield
    neighbours.stop(signal.SIGKILL)
    stage.drop_hung_connections()


@contextmanager
def fill_disk(stage):
    filler = stage.export / "filler"
    before = stage.count("no_space")

    def is_felt():
        size = 1 << 30
        while size >= 4096:
            try:
                os.posix_fallocate(file.fileno(), filler.stat().st_size, size)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                size //= 2
        return stage.count("no_space") > before

    # A client may be killed meanwhile, and on ext4 a new folder needs a block.
    for load in stage.loads:
        load.make_next_folders()
    with filler.open("wb") as file:
        stage.wait_until("a client is told that the disk is full", is_felt)
    yield
    filler.unlink()
