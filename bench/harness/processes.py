"""Runs servers and clients, here or on another machine, and watches the CPU time they take."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
START_SECONDS = 180

# Answers questions about its command, and ends it when its own input ends. So a server on another
# machine needs only bash there, and no server outlives the benchmark.
KEEPER = r"""
log=$(mktemp)
"$@" >"$log" 2>&1 </dev/null &
pid=$!
trap 'kill -KILL $pid; wait $pid; rm "$log"' EXIT
exec 2>/dev/null
while read -r question; do
  case $question in
    log) answer=$(<"$log") ;;
    *) answer=; read -r answer <"/proc/$pid/stat" ;;
  esac
  echo "${answer//$'\n'/ }"
done
"""

Words = Sequence[object]
Meter = Callable[[], float]


class Failure(Exception):
    """A measurement could not be made, or moved wrong data."""


def words(command: Words) -> list[str]:
    return [str(word) for word in command]


def cpu_seconds_in(stat: str) -> float:
    fields = stat.rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / TICKS_PER_SECOND


def machine_cpu_seconds() -> float:
    """All CPUs' busy time, which includes the kernel's own threads and interrupts."""
    with open("/proc/stat", encoding="ascii") as stat:
        user, nice, system, _, _, irq, softirq = map(int, stat.readline().split()[1:8])
    return (user + nice + system + irq + softirq) / TICKS_PER_SECOND


def run(*command: object, feed: str = "") -> str:
    ended = subprocess.run(words(command), input=feed, capture_output=True, text=True, timeout=600,
                           check=False)
    if ended.returncode != 0:
        raise Failure(f"{shlex.join(words(command))}: {ended.stderr or ended.stdout}".strip())
    return ended.stdout + ended.stderr


def find(pattern: str, text: str) -> float:
    found = re.search(pattern, text, re.MULTILINE)
    if not found:
        raise Failure(f"nothing like '{pattern}' in: {text}")
    return float(found[1])


class Server:
    """A command that runs from when it prints `ready` until the `with` block ends."""

    def __init__(self, command: Words, ready: str, shell: Sequence[str] = ()) -> None:
        keeper = ["bash", "-c", KEEPER, "keeper", *words(command)]
        self._keeper = subprocess.Popen(
            [*shell, shlex.join(keeper)] if shell else keeper,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self._name = Path(str(command[0])).name
        self._ready = ready

    def __enter__(self) -> "Server":
        deadline = time.monotonic() + START_SECONDS
        while True:
            alive = self._ask("stat")
            log = self._ask("log")
            if re.search(self._ready, log):
                return self
            if not alive or time.monotonic() > deadline:
                self.__exit__()
                raise Failure(f"{self._name} did not start: {log}")
            time.sleep(0.05)

    def __exit__(self, *_: object) -> None:
        self._keeper.communicate()

    def _ask(self, question: str) -> str:
        assert self._keeper.stdin and self._keeper.stdout
        try:
            self._keeper.stdin.write(question + "\n")
        except BrokenPipeError:
            return ""
        return self._keeper.stdout.readline().strip()

    def pid(self) -> int:
        return int(self._ask("stat").split()[0])

    def cpu_seconds(self) -> float:
        stat = self._ask("stat")
        if not stat:
            raise ProcessLookupError(self._name)
        return cpu_seconds_in(stat)


@dataclass(frozen=True)
class Run:
    output: str
    cores: float
    """How many CPUs the client and the servers kept busy."""


def drive(command: Words, seconds: float, servers: Sequence[Server] = (),
          meter: Meter | None = None, tail: float = 0.1) -> Run:
    """Runs a client whose last `seconds` are load, but for up to `tail` seconds of tidying up."""
    readings: list[tuple[float, float]] = []
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(words(command), stdout=output, stderr=output) as client:
            def own_cpu_seconds() -> float:
                stat = Path(f"/proc/{client.pid}/stat").read_text(encoding="utf-8")
                return cpu_seconds_in(stat) + sum(server.cpu_seconds() for server in servers)

            deadline = time.monotonic() + seconds + START_SECONDS
            while client.poll() is None and time.monotonic() < deadline:
                try:
                    readings.append(((meter or own_cpu_seconds)(), time.monotonic()))
                except ProcessLookupError:
                    pass  # Some servers end with their client.
                time.sleep(seconds / 10)
            client.kill()
        output.seek(0)
        text = output.read()
    if client.returncode != 0 or not readings:
        raise Failure(f"{shlex.join(words(command))} failed or hung: {text[:1000]}".strip())
    end = readings[-1][1]
    loaded = [each for each in readings if end - seconds * 0.9 <= each[1] <= end - tail]
    if len(loaded) < 2:
        # A load that fills the guest's CPUs can keep this process from running for seconds.
        loaded = readings[-2:]
    if len(loaded) < 2:
        raise Failure("the run was too short to measure its CPU time; raise --seconds")
    return Run(text, (loaded[-1][0] - loaded[0][0]) / (loaded[-1][1] - loaded[0][1]))
