"""What the server itself costs: for a call, for an idle connection, and for doing nothing."""

import json
import time
from pathlib import Path

from processes import Server, find, run
from stage import Measure, Sample, Stage, figure

ROOM_FOR_ALL = ("--max-connections-per-address", 16384)


def instructions(depth: int) -> Measure:
    def measure(stage: Stage) -> Sample:
        calls = depth * 2000
        output = run("valgrind", "--tool=callgrind", "--toggle-collect=*steady_calls*",
                     f"--callgrind-out-file={stage.work}/callgrind.out", stage.load("null_cost"),
                     depth, calls)
        return Sample(find(r"Collected : ([1-9]\d*)", output) / calls)
    return measure


def calls_on_one_core(depth: int) -> Measure:
    def measure(stage: Stage) -> Sample:
        output = run(stage.load("null_cost"), depth, 4_000_000 * stage.seconds)
        rate = json.loads(output)["calls_per_second"]
        return Sample(rate, 1e6 / rate)
    return measure


def idle_clients(stage: Stage, count: int) -> Server:
    return Server([stage.load("idle_clients"), stage.url, count], "ready")


def resident_kib(server: Server) -> float:
    return find(r"^Rss: *(\d+)", Path(f"/proc/{server.pid()}/smaps_rollup").read_text("ascii"))


def memory_each(count: int) -> Measure:
    def measure(stage: Stage) -> Sample:
        with stage.daemon(*ROOM_FOR_ALL) as server:
            before = resident_kib(server)
            with idle_clients(stage, count):
                return Sample((resident_kib(server) - before) / count)
    return measure


def active_among(idle: int) -> Measure:
    def measure(stage: Stage) -> Sample:
        with stage.daemon(*ROOM_FOR_ALL) as server, idle_clients(stage, idle):
            return figure(stage.echo(server), "calls/s")
    return measure


def idle_percent(stage: Stage) -> Sample:
    (stage.work / "empty").mkdir(exist_ok=True)
    with stage.exporting_daemon(stage.work / "empty") as server, idle_clients(stage, 10):
        tasks = Path(f"/proc/{server.pid()}/task")

        def nanoseconds() -> dict[Path, int]:
            return {task: int((task / "schedstat").read_text("ascii").split()[0])
                    for task in tasks.iterdir()}

        before = nanoseconds()
        time.sleep(stage.seconds)
        used = sum(now - before.get(task, 0) for task, now in nanoseconds().items())
    return Sample(used / 1e9 / stage.seconds * 100)
