"""A polite client's latency alone and beside bad neighbours, on ours and on Ganesha."""

import contextlib
import json
import resource
import sys
import time
from pathlib import Path
from typing import Iterator

import footprint
import ganesha
from processes import Server, run
from stage import MOUNT_PORT, PEER_PORT, TCP_PORT, Measure, Sample, Stage

# Neighbours get so long to take all that they can. Idle connections get it to come to rest.
SETTLE_SECONDS = 4


def make_files(folder: Path, count: int) -> None:
    for number in range(count):
        (folder / str(number)).touch()


def daemon(stage: Stage, *exports: Path) -> Server:
    options = [word for export in exports
               for word in ("--export-with", export, "insecure,no_root_squash")]
    return stage.daemon("--allow", ganesha.NEIGHBOURS, "--state-dir", stage.work / "state",
                        *options)


def neighbours(stage: Stage, kind: str, export: Path, ports: tuple[int, int]) -> Server:
    program = Path(__file__).with_name("neighbours.py")
    return Server([sys.executable, "-B", program, kind, stage.host, ports[0], export, ports[1]],
                  "ready")


@contextlib.contextmanager
def second_file_system(stage: Stage) -> Iterator[Path]:
    image, folder = stage.work / "image", stage.work / "second"
    run("mkfs.ext4", "-q", "-F", image, "64M")
    run("mount", "--mkdir", "-o", "loop", image, folder)
    try:
        make_files(folder, 3)
        yield folder
    finally:
        run("umount", "--lazy", folder)


@contextlib.contextmanager
def frozen(folder: Path) -> Iterator[None]:
    run("fsfreeze", "--freeze", folder)
    try:
        yield
    finally:
        run("fsfreeze", "--unfreeze", folder)


def polite_p99(beside: str | None, *, ours: bool) -> Measure:
    def measure(stage: Stage) -> Sample:
        file = ganesha.test_file(stage)
        make_files(file.parent, 16)
        ports = (TCP_PORT, TCP_PORT) if ours else (PEER_PORT, MOUNT_PORT)
        with contextlib.ExitStack() as stack:
            second = stack.enter_context(second_file_system(stage))
            stack.enter_context((daemon if ours else ganesha.ganesha)(stage, file.parent, second))
            if beside == "hung-export":
                stack.enter_context(frozen(second))
            if beside:
                target = second if beside == "hung-export" else file.parent
                stack.enter_context(neighbours(stage, beside, target, ports))
                time.sleep(SETTLE_SECONDS)
            report = run(stage.load("polite_client"), *map(stage.tcp_url, ports), file,
                         stage.seconds)
        return Sample(json.loads(report)["p99_us"])
    return measure


def memory_after_bursts(stage: Stage) -> Sample:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    export = ganesha.test_file(stage).parent
    with daemon(stage, export) as server:
        before = footprint.resident_kib(server)
        with neighbours(stage, "bursts", export, (TCP_PORT, TCP_PORT)):
            time.sleep(2 * SETTLE_SECONDS)
            return Sample((footprint.resident_kib(server) - before) / 2000)
