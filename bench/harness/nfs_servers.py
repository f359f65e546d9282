"""Starts the NFS servers that are compared, each on ports of its own."""

from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, ContextManager, Iterator

import ganesha
from processes import Failure, Server
from stage import MIB, MOUNT_PORT, PEER_PORT, RDMA_PORT, TCP_PORT, Stage

OWNER = 4001
"""The uid that owns the data set, as in bench/loads/data_set.h."""
KERNEL_RDMA_PORT = 20053
KERNEL_MOUNT_PORT = 20048


@dataclass(frozen=True)
class NfsServer:
    tcp_port: int
    mount_port: int
    rdma_port: int | None = None
    process: Server | None = None
    """The kernel's server has none."""
    exports_root: bool = False
    """Whether version 4 knows the export as "/"."""


Start = Callable[[Stage, Path], ContextManager[NfsServer]]


def file_limit(stage: Stage) -> list[str]:
    return ["prlimit", f"--nofile={stage.sizes.open_files}"] if stage.sizes.open_files else []


@contextmanager
def ours(stage: Stage, export: Path) -> Iterator[NfsServer]:
    with stage.daemon("--export-with", export, "insecure,no_root_squash", "--state-dir",
                      stage.work / "state", prefix=file_limit(stage)) as process:
        yield NfsServer(TCP_PORT, TCP_PORT, RDMA_PORT, process)


@contextmanager
def ours_without_root(stage: Stage, export: Path) -> Iterator[NfsServer]:
    state = stage.work / "user-state"
    stage.run("install", "-d", "-o", OWNER, state)
    as_owner = ["setpriv", f"--reuid={OWNER}", f"--regid={OWNER}", "--clear-groups"]
    with stage.daemon("--export-with", export, "insecure", "--state-dir", state,
                      prefix=[*file_limit(stage), *as_owner]) as process:
        yield NfsServer(TCP_PORT, TCP_PORT, RDMA_PORT, process)


@contextmanager
def ganesha_server(stage: Stage, export: Path) -> Iterator[NfsServer]:
    with ganesha.ganesha(stage, export) as process:
        yield NfsServer(PEER_PORT, MOUNT_PORT, None, process)


@contextmanager
def kernel_server(stage: Stage, export: Path) -> Iterator[NfsServer]:
    stage.run("modprobe", "-a", "nfsd", "rpcrdma")
    stage.run("sh", "-ec", "mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd; "
              "touch /var/lib/nfs/etab; mkdir -p /var/lib/nfs/v4recovery")
    if int(stage.run("cat", "/proc/fs/nfsd/threads")):
        raise Failure(f"the kernel's NFS server is in use on {stage.host}; stop it first")
    stage.need_rpcbind()
    with ExitStack() as stack:
        place = f"{stage.client}:{export}"
        stage.run("exportfs", "-i", "-o", "rw,insecure,no_root_squash,no_subtree_check,fsid=0",
                  place)
        stack.callback(stage.run, "exportfs", "-u", place)
        stack.enter_context(stage.serve(["rpc.mountd", "--foreground", "--port", KERNEL_MOUNT_PORT],
                                        "starting"))
        # With little memory, it would choose smaller transfers than ours.
        stage.run("sh", "-c", f"echo {MIB} >/proc/fs/nfsd/max_block_size")
        stack.callback(stage.run, "rpc.nfsd", 0)
        threads = max(16, 2 * int(stage.run("nproc")))
        stage.run("rpc.nfsd", "--port", PEER_PORT, f"--rdma={KERNEL_RDMA_PORT}", threads)
        stage.run("sh", "-c", "echo Y >/proc/fs/nfsd/v4_end_grace")
        yield NfsServer(PEER_PORT, KERNEL_MOUNT_PORT, KERNEL_RDMA_PORT, exports_root=True)


def data_set(stage: Stage) -> Path:
    """Makes the files of bench/loads/data_set.h on the servers' machine, once."""
    folder = stage.disk / "data-set"
    stage.run("sh", "-c", 'test -d "$1" || exec "$0" "$@"', stage.load("make_data_set"), folder,
              stage.sizes.small_files, stage.sizes.large_mib)
    return folder


def serving_data_set(stage: Stage, start: Start) -> tuple[NfsServer, Path]:
    """The server runs until the row's group has been measured."""
    folder = stage.keep(data_set, lambda: nullcontext(data_set(stage)))
    return stage.keep(start, lambda: start(stage, folder)), folder
