"""The kernel's NFS client on RDMA: single kinds of calls, and whole jobs.

In the lab's guest CPU time is the whole guest's, since so much of it is the kernel's.
"""

import io
import json
import os
import random
import tarfile
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

from nfs_servers import Start, serving_data_set
from processes import Failure, drive, machine_cpu_seconds, run
from stage import MIB, Measure, Sample, Stage

LAB = Path(__file__).resolve().parents[2] / "tests/lab/lib.sh"
FILE_SIZE = 16 * MIB
RANKS = 4
# Each block is filled with its own offset.
PATTERN = ("--verify=pattern", "--verify_pattern=%o", "--verify_state_save=0")

Work = Callable[[Stage, Path, Path], Sample]
"""It gets the mount point, and the exported folder on the servers' machine."""


def lab(*command: object) -> None:
    run("bash", "-ec", f'. {LAB}; "$@"', "lab", *command)


def use_device(kind: str) -> None:
    if Path("/sys/class/infiniband/r0").exists():
        run("rdma", "link", "delete", "r0")
    lab("add_device", kind)


def mounted(work: Work, start: Start, options: str = "", version: str = "3") -> Measure:
    """Each run has a new mount, so the client has nothing cached."""
    def measure(stage: Stage) -> Sample:
        server, export = serving_data_set(stage, start)
        run("modprobe", "-a", "rpcrdma", "nfsv3", "nfsv4")
        stage.run("sync", "--file-system", export)
        mount = Path(tempfile.mkdtemp())
        path = "/" if version != "3" and server.exports_root else export
        helpers = f",mountproto=tcp,nolock,mountport={server.mount_port}" if version == "3" else ""
        try:
            run("mount", "-t", "nfs", f"{stage.host}:{path}", mount, "-o",
                f"vers={version},proto=rdma,port={server.rdma_port}{helpers}{options}")
            try:
                if f"rsize={MIB},wsize={MIB}" not in run("findmnt", "-no", "OPTIONS", mount):
                    raise Failure("the server does not offer transfers of 1 MiB")
                return work(stage, mount, export)
            finally:
                run("umount", mount)
        finally:
            mount.rmdir()
    return measure


def pattern_file(stage: Stage, export: Path, block: int, size: int = FILE_SIZE) -> Path:
    path = export / f"pattern-{block}-{size}"
    stage.run("sh", "-c", 'test -f "$0" || exec "$@"', path, "fio", "--name=fill",
              f"--filename={path}", f"--size={size}", f"--bs={block}", "--rw=write", *PATTERN,
              "--do_verify=0", "--end_fsync=1")
    return path


def fio_report(output: str, direction: str) -> dict[str, float]:
    report: dict[str, float] = json.loads(output[output.index("{"):])["jobs"][0][direction]
    return report


def fio(pattern: str, size: int, depth: int) -> Work:
    def work(stage: Stage, mount: Path, export: Path) -> Sample:
        direction = pattern.removeprefix("rand")
        original = pattern_file(stage, export, size)
        name = original.name if direction == "read" else "written"
        if direction == "write":
            stage.run("truncate", "--size=0", export / name)
            stage.run("truncate", f"--size={FILE_SIZE}", export / name)
        ended = drive(["fio", "--name=load", f"--filename={mount / name}", f"--rw={pattern}",
                       f"--bs={size}", f"--iodepth={depth}", "--ioengine=libaio", "--direct=1",
                       "--time_based", f"--runtime={stage.seconds}", "--thread", *PATTERN,
                       f"--do_verify={int(direction == 'read')}", "--output-format=json"],
                      stage.seconds, meter=machine_cpu_seconds, tail=0.5)
        job = fio_report(ended.output, direction)
        if direction == "write":
            stage.run("cmp", f"--bytes={job['io_bytes']}", export / name, original)
        return Sample(job["iops"], ended.cores * 1e6 / job["iops"])
    return work


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = self.cpu_seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        cpu, began = machine_cpu_seconds(), time.monotonic()
        yield
        self.seconds += time.monotonic() - began
        self.cpu_seconds += machine_cpu_seconds() - cpu

    def sample(self, count: float) -> Sample:
        return Sample(count / self.seconds, self.cpu_seconds * 1e6 / count)


def create_stat_unlink(stage: Stage, mount: Path, _export: Path) -> Sample:
    watch, cycles = Stopwatch(), 0
    with watch.running():
        deadline = time.monotonic() + stage.seconds
        while time.monotonic() < deadline:
            path = mount / f"file-{cycles}"
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o644))
            if path.stat().st_mode & 0o600 != 0o600:
                raise Failure("a new file has the wrong mode")
            path.unlink()
            cycles += 1
    return watch.sample(cycles)


def shuffled_pass(stage: Stage, mount: Path, export: Path) -> Sample:
    """Four processes read small files whole, as the loaders of a training run do."""
    numbers = random.Random(1).sample(range(stage.sizes.small_files), stage.sizes.job_files * 5)
    names = "\n".join(f"read-{number // 1000}/sample-{number}" for number in numbers)
    script = f'cd "$0" && xargs -P {RANKS} -n {-(-len(numbers) // RANKS)} cksum'
    wanted = stage.run("sh", "-c", script.replace(f"-P {RANKS}", ""), export, feed=names)
    watch = Stopwatch()
    with watch.running():
        found = run("sh", "-c", script, mount, feed=names)
    if sorted(found.split()) != sorted(wanted.split()):
        raise Failure("the client has read other data than the server's files hold")
    return watch.sample(len(numbers))


def untar_and_remove(stage: Stage, mount: Path, export: Path) -> Sample:
    """The archive has files of up to 16 KiB, ten in a folder, as a source tree has."""
    sizes, watch = random.Random(1), Stopwatch()
    with tempfile.NamedTemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w") as writer:
            for number in range(stage.sizes.job_files):
                member = tarfile.TarInfo(f"tree/{number // 10}/{number}")
                member.size = sizes.randrange(16 << 10)
                writer.addfile(member, io.BytesIO(sizes.randbytes(member.size)))
        archive.flush()
        with watch.running():
            run("tar", "--extract", "--no-same-owner", "--file", archive.name, "-C", mount)
        run("tar", "--compare", "--file", archive.name, "-C", mount)
    with watch.running():
        run("rm", "-r", mount / "tree")
    stage.run("test", "!", "-e", export / "tree")
    return watch.sample(stage.sizes.job_files)


def checkpoint(stage: Stage, mount: Path, export: Path) -> Sample:
    """Each rank writes a new file through its page cache, and flushes it."""
    size = stage.sizes.checkpoint_mib * MIB
    original = pattern_file(stage, export, MIB, size)
    before, began = machine_cpu_seconds(), time.monotonic()
    output = run("fio", "--name=rank", f"--directory={mount}", "--filename_format=rank-$jobnum",
                 f"--numjobs={RANKS}", f"--size={size}", f"--bs={MIB}", "--rw=write", *PATTERN,
                 "--do_verify=0", "--end_fsync=1", "--fallocate=none", "--create_on_open=1",
                 "--thread", "--group_reporting", "--output-format=json")
    cores = (machine_cpu_seconds() - before) / (time.monotonic() - began)
    for rank in range(RANKS):
        stage.run("sh", "-c", 'cmp "$0" "$1" && rm "$1"', original, export / f"rank-{rank}")
    rate = fio_report(output, "write")["bw_bytes"] / MIB
    return Sample(rate, cores * 1e6 / rate)
