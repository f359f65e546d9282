"""Measures rdmarpc and its peers in alternation, and prints medians, ranges and ratios.

Rows on loopback run in a private network namespace, and rows on rxe and siw in the lab's guest.
Both need root or sudo. Use an otherwise idle machine.
"""

import argparse
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Iterator

import kernel
from processes import Failure, run
from report import Result, Summary, as_objects, as_table, draw_chart
from stage import RDMA_PORT, Measure, Sample, Stage
from table import DEVICES, ROWS, Row

SOURCE = Path(__file__).resolve().parents[2]
GUEST_ADDRESS = "10.88.0.1"
MARK = "sample "

Taken = tuple[str, str, Sample]
"""A row's key, "ours" or "peer", and the sample."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="GLOB", help="measure only the rows whose keys match")
    add("--list", action="store_true", help="list the rows' keys")
    add("--rounds", type=positive, default=5, metavar="N", help="default: 5")
    add("--seconds", type=positive, default=2, metavar="S", help="of each run; default: 2")
    add("--json", action="store_true", help="print JSON, with every sample")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios, as .svg or .png")
    add("--remote", metavar="HOST", help="start the servers on HOST, a name or an IPv4 address. It "
        "needs this build at the same path, and the packages that bench/run installs. "
        "The NFS rows need root on both machines")
    add("--shell", metavar="COMMAND", help="runs a command line on that host; default: ssh HOST")
    add("--folder", metavar="DIR", help="where that host keeps 8 GiB of test files meanwhile; "
        "default: /var/tmp")
    add("--scheme", choices=("rdma", "rdma+tcp"), help="to reach that host; default: rdma")
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    add("--inside", choices=("loopback", "guest"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.remote and (arguments.shell or arguments.scheme or arguments.folder):
        parser.error("--shell, --folder and --scheme go with --remote")
    if arguments.chart and (arguments.chart.suffix not in (".svg", ".png")
                            or not arguments.chart.parent.is_dir()):
        parser.error("--chart takes a .svg or .png file in a folder that exists")
    arguments.scheme = arguments.scheme or "rdma"
    rows = [row for row in ROWS if can_measure(row, arguments)]
    for glob in arguments.rows:
        if not any(fnmatch(row.key, glob) for row in rows):
            parser.error(f"no row is named '{glob}'; --list shows them")
    arguments.rows = [row for row in rows
                      if any(fnmatch(row.key, glob) for glob in arguments.rows or ["*"])]
    return arguments


def can_measure(row: Row, arguments: argparse.Namespace) -> bool:
    if not arguments.remote:
        return row.place != "remote"
    if arguments.scheme == "rdma":
        return row.place == "remote" or (row.travels and not row.key.endswith("crc-on"))
    return row.travels


def take_samples(rows: list[Row], stage: Stage, rounds: int) -> Iterator[Taken]:
    for group in dict.fromkeys(row.group for row in rows):
        with stage.group():
            yield from take_rounds([row for row in rows if row.group == group], stage, rounds)


def take_rounds(rows: list[Row], stage: Stage, rounds: int) -> Iterator[Taken]:
    """Rows that share a measurement share its sample. Which side goes first changes each round."""
    for number in range(rounds):
        taken: dict[Measure, Sample] = {}
        for row in rows:
            sides = [("ours", row.ours)] + ([("peer", row.peer.measure)] if row.peer else [])
            for side, measure in sides[::-1] if number % 2 else sides:
                if measure not in taken:
                    taken[measure] = measure(stage)
                yield row.key, side, taken[measure]


def measure_inside(arguments: argparse.Namespace, work: Path) -> Iterator[Taken]:
    if arguments.inside == "loopback":
        run("ip", "link", "set", "lo", "up")
        run("mount", "-t", "tmpfs", "tmpfs", "/run")
        work.chmod(0o755)
        yield from take_samples(arguments.rows, Stage(arguments.build, work, arguments.seconds),
                                arguments.rounds)
        return
    stage = Stage(arguments.build, work, arguments.seconds, GUEST_ADDRESS, "rdma",
                  client=GUEST_ADDRESS, is_guest=True)
    kernel.lab("make_ext4", stage.disk, "512M")
    for device in DEVICES:
        if rows := [row for row in arguments.rows if row.place == device]:
            kernel.use_device(device)
            yield from take_samples(rows, stage, arguments.rounds)


def delegate(place: str, rows: list[Row], arguments: argparse.Namespace) -> Iterator[Taken]:
    """Runs this program again in a place of its own."""
    def again(source: Path, build: Path) -> list[str]:
        return ["/usr/bin/python3", "-B", f"{source}/bench/harness/main.py", f"--build={build}",
                f"--inside={place}", f"--rounds={arguments.rounds}",
                f"--seconds={arguments.seconds}", *(row.key for row in rows)]

    if place == "guest":
        command = [f"{SOURCE}/tests/lab/run", "--exec",
                   shlex.join(again(Path("/run/lab/source"), Path("/run/lab/build"))),
                   str(arguments.build)]
    else:
        command = [*(["sudo"] if os.geteuid() else []), "unshare", "--net", "--mount-proc", "--pid",
                   "--fork", "--kill-child", *again(SOURCE, arguments.build)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout or ():
            if line.startswith(MARK):
                key, side, *figures = json.loads(line.removeprefix(MARK))
                yield key, side, Sample(*figures)
            else:
                print(line, end="", file=sys.stderr)
    if child.returncode != 0:
        raise Failure(f"the measurements on {place} failed")


def measure_remote(arguments: argparse.Namespace) -> Iterator[Taken]:
    host = socket.gethostbyname(arguments.remote)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
        route.connect((host, RDMA_PORT))  # This sends nothing.
        client = route.getsockname()[0]
    stage = Stage(arguments.build, Path(), arguments.seconds, host, arguments.scheme,
                  shlex.split(arguments.shell or f"ssh {arguments.remote}"), client)
    work = Path(stage.run("mktemp", "-d", "-p", arguments.folder or "/var/tmp").splitlines()[0])
    try:
        stage.run("chmod", 755, work)
        yield from take_samples(arguments.rows, replace(stage, work=work), arguments.rounds)
    finally:
        stage.run("rm", "-r", work)


def measure_all(arguments: argparse.Namespace) -> Iterator[Taken]:
    if arguments.remote:
        yield from measure_remote(arguments)
        return
    for place, places in (("loopback", ("loopback",)), ("guest", DEVICES)):
        if rows := [row for row in arguments.rows if row.place in places]:
            yield from delegate(place, rows, arguments)


def report(arguments: argparse.Namespace) -> None:
    samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    try:
        for key, side, sample in measure_all(arguments):
            samples[key, side].append(sample)
            print(f"round {len(samples[key, side])}: {key}, {side}: {sample.value:.6g}",
                  file=sys.stderr)
    finally:
        # After a failure too, for the rows that were finished.
        results = [Result(row, Summary.of(samples[row.key, "ours"]),
                          Summary.of(samples[row.key, "peer"]) if row.peer else None)
                   for row in arguments.rows
                   if len(samples[row.key, "ours"]) == arguments.rounds
                   and (not row.peer or len(samples[row.key, "peer"]) == arguments.rounds)]
        if results:
            print(json.dumps(as_objects(results), indent=1) if arguments.json
                  else as_table(results))
    if arguments.chart:
        draw_chart(results, arguments.chart)


def main() -> None:
    arguments = parse_arguments()
    if arguments.list:
        print("\n".join(row.key for row in arguments.rows))
    elif arguments.inside:
        # The guest's folder goes with it, mounts and all.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            work = Path.cwd() if arguments.inside == "guest" else Path(folder)
            for key, side, sample in measure_inside(arguments, work):
                print(MARK + json.dumps([key, side, sample.value, sample.cpu_us]), flush=True)
    else:
        report(arguments)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"bench/run: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
