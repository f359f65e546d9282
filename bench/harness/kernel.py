"""The kernel's NFS client on a software RDMA device, against its own server and against ours.

This runs in the lab's guest. CPU time is the whole guest's, since so much of it is the kernel's.
"""

import functools
import json
import os
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

from processes import Failure, drive, machine_cpu_seconds, run
from stage import MIB, RDMA_PORT, TCP_PORT, Measure, Sample, Stage

LAB = Path(__file__).resolve().parents[2] / "tests/lab/lib.sh"
KERNEL_MOUNT_PORT = 20048
FILE_SIZE = 16 * MIB
# Each block is filled with its own offset.
PATTERN = ("--verify=pattern", "--verify_pattern=%o", "--verify_state_save=0")

Work = Callable[[Stage, Path, Path], Sample]


def lab(*command: object) -> None:
    # By way of a file, since a daemon that it starts would hold a pipe open.
    script = f'. {LAB}; log=$(mktemp); trap "cat $log >&2" EXIT; ("$@") >"$log" 2>&1'
    run("bash", "-ec", script, "lab", *command)


def use_device(kind: str) -> None:
    if Path("/sys/class/infiniband/r0").exists():
        run("rdma", "link", "delete", "r0")
    lab("add_device", kind)


@functools.cache
def prepare(work: Path) -> Path:
    export = work / "export"
    lab("make_ext4", export, "256M")
    for size in (4096, MIB):
        run("fio", "--name=fill", f"--filename={export}/read-{size}", f"--size={FILE_SIZE}",
            f"--bs={size}", "--rw=write", *PATTERN, "--do_verify=0")
    run("modprobe", "-a", "rpcrdma", "nfsv3")
    lab("start_kernel_server", export)
    run("rpc.nfsd", 0)
    # With so little memory, it would choose smaller transfers than ours.
    Path("/proc/fs/nfsd/max_block_size").write_text(str(MIB), "ascii")
    return export


@contextmanager
def our_server(stage: Stage, export: Path) -> Iterator[None]:
    with stage.exporting_daemon(export):
        yield


@contextmanager
def kernel_server(_stage: Stage, _export: Path) -> Iterator[None]:
    run("rpc.nfsd", "--no-nfs-version", 4, f"--rdma={RDMA_PORT}", 16)
    try:
        yield
    finally:
        run("rpc.nfsd", 0)


def mounted(work: Work, ours: bool) -> Measure:
    server = our_server if ours else kernel_server

    def measure(stage: Stage) -> Sample:
        export = prepare(stage.work)
        mount = stage.work / "mount"
        with server(stage, export):
            # Without acregmax=0, stat would not reach the server.
            run("mount", "--mkdir", "-t", "nfs", f"{stage.host}:{export}", mount, "-o",
                f"vers=3,proto=rdma,port={RDMA_PORT},mountproto=tcp,nolock,noacl,"
                f"acregmin=0,acregmax=0,mountport={TCP_PORT if ours else KERNEL_MOUNT_PORT}")
            try:
                if f"rsize={MIB},wsize={MIB}" not in run("findmnt", "-no", "OPTIONS", mount):
                    raise Failure("the server does not offer transfers of 1 MiB")
                return work(stage, mount, export)
            finally:
                run("umount", mount)
    return measure


def fio(pattern: str, size: int, depth: int) -> Work:
    def work(stage: Stage, mount: Path, export: Path) -> Sample:
        direction = pattern.removeprefix("rand")
        name = f"{direction}-{size}"
        if direction == "write":
            with open(export / name, "wb") as file:
                file.truncate(FILE_SIZE)
        ended = drive(["fio", "--name=load", f"--filename={mount / name}", f"--rw={pattern}",
                       f"--bs={size}", f"--iodepth={depth}", "--ioengine=libaio", "--direct=1",
                       "--time_based", f"--runtime={stage.seconds}", "--thread", *PATTERN,
                       f"--do_verify={int(direction == 'read')}", "--output-format=json"],
                      stage.seconds, meter=machine_cpu_seconds, tail=0.5)
        job = json.loads(ended.output[ended.output.index("{"):])["jobs"][0][direction]
        if direction == "write":
            end = job["io_bytes"]
            if (export / name).read_bytes()[:end] != (export / f"read-{size}").read_bytes()[:end]:
                raise Failure("what was written is not what the server's file holds")
        return Sample(job["iops"], ended.cores * 1e6 / job["iops"])
    return work


def create_stat_unlink(stage: Stage, mount: Path, export: Path) -> Sample:
    cpu, start, cycles = machine_cpu_seconds(), time.monotonic(), 0
    while time.monotonic() < start + stage.seconds:
        name = f"file-{cycles}"
        os.close(os.open(mount / name, os.O_CREAT | os.O_WRONLY, 0o644))
        if (mount / name).stat().st_ino != (export / name).stat().st_ino:
            raise Failure("the client and the server disagree on a new file")
        (mount / name).unlink()
        cycles += 1
    return Sample(cycles / (time.monotonic() - start), (machine_cpu_seconds() - cpu) * 1e6 / cycles)
