"""What is measured, beside what, and the target of each comparison."""

from dataclasses import dataclass

import footprint
import ganesha
import isolation
import kernel
import transport
from stage import MIB, Measure
from transport import echo, rpcgen

DEVICES = ("rxe", "siw")
LESS_IS_BETTER = {"us", "instructions", "KiB", "% of a core"}


@dataclass(frozen=True)
class Side:
    name: str
    measure: Measure


@dataclass(frozen=True)
class Row:
    key: str
    work: str
    unit: str
    ours: Measure
    peer: Side | None = None
    ratio: float | None = None
    """The target for our figure over the peer's."""
    limit: float | None = None
    """The target for our figure."""
    place: str = "loopback"
    """Or a device in the guest, or "remote" for a row that needs another machine."""
    travels: bool = False
    """Whether it can also be measured against another machine."""


def transport_rows() -> list[Row]:
    null = echo("us")
    libtirpc_64 = Side("libtirpc, 64 threads",
                       rpcgen("calls/s", "null", bridged=False, connections=64))
    libtirpc = Side("libtirpc", rpcgen("us", "null", bridged=False))
    iperf3 = {"read": Side("iperf3", transport.iperf3("--reverse")),
              "write": Side("iperf3", transport.iperf3())}
    rows = [
        Row("null-sockperf", "NULL round trip", "us", null,
            Side("sockperf, spinning", transport.sockperf), 1.15, travels=True),
        Row("null-libtirpc", "NULL round trip", "us", null, libtirpc, 0.5, travels=True),
        Row("null-depth", "NULL, 64 in flight on 1 connection", "calls/s",
            echo("calls/s", "--depth", 64), libtirpc_64, 10, travels=True),
        Row("null-connections", "NULL on 64 connections, from one thread", "calls/s",
            transport.spread_nulls, libtirpc_64, 1.5, travels=True),
        Row("null-threads", "NULL on 64 connections, from 64 threads", "calls/s",
            echo("calls/s", "--connections", 64), libtirpc_64, 1.5, travels=True),
    ]
    for crc, note, ratio in (("off", "", 0.9), ("on", ", with CRC", 0.75)):
        rows += [Row(f"bulk-{op}-crc-{crc}", f"1 MiB {op} at depth 4{note}", "MiB/s",
                     echo("MiB/s", "--op", op, "--depth", 4, "--crc", crc), iperf3[op], ratio,
                     travels=True) for op in ("read", "write")]
    rows.append(Row("rpcgen-null", "rpcgen program, NULL round trip", "us",
                    rpcgen("us", "null", bridged=True), libtirpc, 1, travels=True))
    return rows + [Row(f"rpcgen-{op}", f"rpcgen program, 1 MiB {op}", "MiB/s",
                       rpcgen("MiB/s", op, bridged=True),
                       Side("libtirpc", rpcgen("MiB/s", op, bridged=False)), 1, travels=True)
                   for op in ("read", "write")]


def ganesha_rows() -> list[Row]:
    rows = [Row(f"libnfs-{key}", f"libnfs over TCP, {work}", unit,
                ganesha.libnfs(unit, size, depth, ours=True),
                Side("Ganesha", ganesha.libnfs(unit, size, depth, ours=False)), ratio)
            for key, work, unit, size, depth, ratio in (
                ("getattr", "GETATTR", "calls/s", 0, 1, 1.5),
                ("4k", "4 KiB read", "calls/s", 4096, 1, 1.5),
                ("1m", "1 MiB read at depth 4", "MiB/s", MIB, 4, 1.2))]
    return rows + [Row("gateway", "1 MiB read at depth 4 through the gateway", "MiB/s",
                       ganesha.upstream_reads(through_gateway=True),
                       Side("Ganesha directly", ganesha.upstream_reads(through_gateway=False)),
                       0.6)]


def isolation_rows() -> list[Row]:
    return [Row(f"polite-{beside or 'alone'}", f"Polite client's p99 {company}", "us",
                isolation.polite_p99(beside, ours=True),
                Side("Ganesha", isolation.polite_p99(beside, ours=False)))
            for beside, company in ((None, "alone"), ("hung-export", "beside a frozen export"),
                                    ("greedy", "beside a greedy host"),
                                    ("slow", "beside slow readers"))]


def footprint_rows() -> list[Row]:
    return [
        Row("cost-instructions", "Server's cost per NULL, 64 in flight", "instructions",
            footprint.instructions(64), limit=1000),
        Row("cost-instructions-alone", "Server's cost per NULL, 1 in flight", "instructions",
            footprint.instructions(1)),
        Row("cost-rate", "NULL on one core, in memory, 64 in flight", "calls/s",
            footprint.calls_on_one_core(64), limit=4e6),
        Row("idle-memory", "Memory for each of 10,000 idle connections", "KiB",
            footprint.memory_each(10_000), Side("each of 1,000", footprint.memory_each(1000)),
            1.1, limit=96),
        Row("idle-after-bursts", "Memory for each of 2,000 TCP connections after a burst", "KiB",
            isolation.memory_after_bursts, limit=64),
        Row("idle-neighbours", "NULL beside 10,000 idle connections", "calls/s",
            footprint.active_among(10_000), Side("alone", footprint.active_among(0)), 0.9),
        Row("idle-daemon", "Idle daemon", "% of a core", footprint.idle_percent, limit=0.5),
    ]


def verbs_row(place: str) -> Row:
    return Row(f"{place}-echo", f"{place}: 1 MiB echo read at depth 4", "MiB/s",
               echo("MiB/s", "--op", "read", "--depth", 4),
               Side("ib_write_bw", transport.ib_write_bw), 0.9, place=place)


def device_rows(device: str) -> list[Row]:
    rows = [Row(f"{device}-{key}", f"{device}: kernel client, {name}", unit,
                kernel.mounted(work, ours=True),
                Side("kernel server", kernel.mounted(work, ours=False)), 1, place=device)
            for key, name, unit, work in (
                ("4k-1", "4 KiB random read", "calls/s", kernel.fio("randread", 4096, 1)),
                ("4k-16", "4 KiB random read at depth 16", "calls/s",
                 kernel.fio("randread", 4096, 16)),
                ("1m-read", "1 MiB read at depth 4", "MiB/s", kernel.fio("read", MIB, 4)),
                ("1m-write", "1 MiB write at depth 4", "MiB/s", kernel.fio("write", MIB, 4)),
                ("metadata", "create, stat and unlink", "files/s", kernel.create_stat_unlink))
            ]
    return [*rows, verbs_row(device)]


ROWS = [*transport_rows(), *ganesha_rows(), *isolation_rows(), *footprint_rows(),
        *(row for device in DEVICES for row in device_rows(device)), verbs_row("remote")]
