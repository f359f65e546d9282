"""Bare calls and bulk data, beside sockperf, iperf3, perftest and libtirpc."""

import itertools
import json
from typing import Callable

from processes import Run, Server, Words, drive, find, run
from stage import MIB, PEER_PORT, Measure, Sample, Stage, figure

# sockperf cannot listen where a connection has just closed.
FRESH_PORTS = itertools.count(20100)


def echo(unit: str, *options: object) -> Measure:
    def measure(stage: Stage) -> Sample:
        with stage.daemon() as server:
            return figure(stage.echo(server, *options), unit)
    return measure


def spread_nulls(stage: Stage) -> Sample:
    with stage.daemon() as server:
        return figure(drive([stage.load("spread_nulls"), stage.url, 64, stage.seconds],
                            stage.seconds, [server]), "calls/s")


def rpcgen(unit: str, operation: str, *, bridged: bool, connections: int = 1) -> Measure:
    def measure(stage: Stage) -> Sample:
        command = [stage.load("blocks_load"), stage.url if bridged else stage.tcp_url()]
        with stage.serve(command, "ready") as server:
            return figure(drive([*command, operation, connections, stage.seconds], stage.seconds,
                                [server]), unit)
    return measure


def sockperf(stage: Stage) -> Sample:
    options = ["--tcp", "--nonblocked", "--timeout", 0, "-i", stage.host, "-p", next(FRESH_PORTS)]
    with stage.serve(["stdbuf", "-oL", "sockperf", "server", *options], "using") as server:
        ended = drive(["sockperf", "ping-pong", *options, "--full-rtt", "-m", 64, "-t",
                       stage.seconds], stage.seconds, [server], tail=0.3)
    mean = find(r"avg-rtt=([\d.]+)", ended.output)
    return Sample(find(r"percentile 50.000 = *([\d.]+)", ended.output), ended.cores * mean)


def iperf3(*options: str) -> Measure:
    def measure(stage: Stage) -> Sample:
        with stage.serve(["iperf3", "--server", "--bind", stage.host, "--port", PEER_PORT,
                          "--forceflush"], "listening") as server:
            ended = drive(["iperf3", "--client", stage.host, "--port", PEER_PORT, "--length", MIB,
                           "--time", stage.seconds, "--json", *options], stage.seconds, [server])
        rate = json.loads(ended.output)["end"]["sum_received"]["bits_per_second"] / 8 / MIB
        return Sample(rate, ended.cores * 1e6 / rate)
    return measure


def ib_write_bw(stage: Stage) -> Sample:
    def write(count: int, client: Callable[[Words, Server], Run]) -> tuple[float, float]:
        command = ["ib_write_bw", "--rdma_cm", "--port", PEER_PORT, "--size", MIB, "--tx-depth", 4,
                   "--cq-mod", 1, "--iters", count, "--noPeak", "--CPU-freq"]
        with stage.serve(["stdbuf", "-oL", *command], "Waiting for client") as server:
            ended = client([*command, stage.host], server)
        return find(rf"^ *{MIB} +\d+ +[\d.]+ +([\d.]+)", ended.output), ended.cores

    # Its --duration counts nothing on siw, so a trial run tells how many Writes fill the time.
    trial, _ = write(16, lambda command, _: Run(run(*command), 0))
    rate, cores = write(max(int(trial * stage.seconds * 1.5), 16),
                        lambda command, server: drive(command, stage.seconds, [server], tail=0.5))
    return Sample(rate, cores * 1e6 / rate)
