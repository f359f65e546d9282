"""What is measured, beside what, and the target of each comparison."""

from dataclasses import dataclass

import footprint
import ganesha
import isolation
import kernel
import nfs_servers
import transport
from many_files import Calls, pipelined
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
    group: str = ""
    """The rows of a group are measured together, and may share servers."""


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


# Each has a key, a name, its calls, and its target beside Ganesha.
FILE_LOADS = [
    ("getattr-one", "GETATTR of one file", Calls("getattr", 16, files=1), 2),
    ("getattr-1", "GETATTR", Calls("getattr", 1), 1.3),
    ("getattr-16", "GETATTR", Calls("getattr", 16), 2),
    ("lookup-1", "LOOKUP", Calls("lookup", 1), 1.3),
    ("lookup-16", "LOOKUP", Calls("lookup", 16), 2),
    ("access-users", "ACCESS", Calls("access", 4, 4, 4), 2),
    ("read-1", "4 KiB READ", Calls("read", 1), 1.3),
    ("read-16", "4 KiB READ", Calls("read", 16), 2),
    ("read-users", "4 KiB READ", Calls("read", 4, 4, 4), 2),
    ("large-4k", "4 KiB READ of a large file", Calls("read-large-4k", 16), 2),
    ("large-1m", "1 MiB READ of a large file", Calls("read-large-1m", 16), 2),
    ("write-1", "4 KiB unstable WRITE", Calls("write", 1), 1.3),
    ("write-16", "4 KiB unstable WRITE", Calls("write", 16), 2),
    ("write-users", "4 KiB unstable WRITE", Calls("write", 4, 4, 4), 2),
    ("write-sync", "4 KiB FILE_SYNC WRITE", Calls("write-sync", 16), 1),
    ("cold-read", "4 KiB READ, cold", Calls("read", 16, is_cold=True), 1),
]


def describe(name: str, calls: Calls) -> tuple[str, str]:
    """Gives a row's words and its unit."""
    shape = (f"depth {calls.depth}" if calls.users == 1
             else f"{calls.users} users on {calls.connections} connections, depth {calls.depth}")
    return f"{name}, {shape}", "MiB/s" if calls.operation.endswith("1m") else "calls/s"


def file_rows() -> list[Row]:
    rows = []
    for prefix, note, start, keys in (
            ("files", "", nfs_servers.ours, None),
            ("user", "Without root: ", nfs_servers.ours_without_root,
             ("getattr-16", "lookup-16", "read-16", "write-16"))):
        for key, name, calls, ratio in FILE_LOADS:
            if keys is None or key in keys:
                work, unit = describe(note + name, calls)
                rows.append(Row(f"{prefix}-{key}", work, unit, pipelined(calls, unit, start),
                                Side("Ganesha", pipelined(calls, unit, nfs_servers.ganesha_server)),
                                ratio, travels=True, group="cold" if calls.is_cold else prefix))
    few = pipelined(Calls("getattr", 16, files=20_000), "calls/s", nfs_servers.ours)
    rows.insert(1, Row("files-getattr-20000", "GETATTR across 20,000 files, depth 16", "calls/s",
                       few, Side("one file", rows[0].ours), 0.5, travels=True, group="files"))
    return rows


def kernel_file_rows(place: str, on_rdma: bool) -> list[Row]:
    label = place if on_rdma else "tcp"
    rows = []
    for key, name, calls, _ in FILE_LOADS:
        if key not in ("getattr-one", "lookup-1", "large-4k", "write-users"):
            work, unit = describe(name, calls)
            ours, peer = (pipelined(calls, unit, start, on_rdma)
                          for start in (nfs_servers.ours, nfs_servers.kernel_server))
            rows.append(Row(f"{label}-files-{key}", f"{label}: {work}", unit, ours,
                            Side("kernel server", peer), 1, place=place,
                            group="kernel-cold" if calls.is_cold else "kernel"))
    return rows


def mounted_rows(place: str) -> list[Row]:
    def row(key: str, name: str, unit: str, work: kernel.Work, options: str = "",
            version: str = "3") -> Row:
        ours, peer = (kernel.mounted(work, start, options, version)
                      for start in (nfs_servers.ours, nfs_servers.kernel_server))
        return Row(f"{place}-{key}", f"{place}: kernel client, {name}", unit, ours,
                   Side("kernel server", peer), 1, place=place, group="kernel")

    jobs = [row(f"job-{key}{suffix}", name + note, unit, work, version=version)
            for version, suffix, note in (("3", "", ""), ("4.2", "-v4", ", on 4.2"))
            for key, name, unit, work in (
                ("pass", "shuffled pass over a data set", "files/s", kernel.shuffled_pass),
                ("untar", "untar and rm -r", "files/s", kernel.untar_and_remove),
                ("checkpoint", "checkpoint of 4 ranks", "MiB/s", kernel.checkpoint))]
    # Without acregmax=0, stat would not reach the server.
    return jobs + [row(*fields, ",noacl,acregmin=0,acregmax=0") for fields in (
        ("4k-1", "4 KiB random read", "calls/s", kernel.fio("randread", 4096, 1)),
        ("4k-16", "4 KiB random read at depth 16", "calls/s", kernel.fio("randread", 4096, 16)),
        ("1m-read", "1 MiB read at depth 4", "MiB/s", kernel.fio("read", MIB, 4)),
        ("1m-write", "1 MiB write at depth 4", "MiB/s", kernel.fio("write", MIB, 4)),
        ("metadata", "create, stat and unlink", "files/s", kernel.create_stat_unlink))]


def device_rows(place: str) -> list[Row]:
    pipelined_rows = [] if place == "siw" else [*kernel_file_rows(place, on_rdma=False),
                                                *kernel_file_rows(place, on_rdma=True)]
    return [*pipelined_rows, *mounted_rows(place), verbs_row(place)]


ROWS = [*transport_rows(), *file_rows(), *ganesha_rows(), *isolation_rows(), *footprint_rows(),
        *(row for place in (*DEVICES, "remote") for row in device_rows(place))]
