"""Runs verified NFS, echo and gateway load while things go wrong, and fails if an acknowledged
write is lost, a client gets an error, anything hangs, or a daemon's memory or descriptors grow.
The seed fixes the order of the faults and each client's steps, but not their timing."""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from random import Random

import faults
from daemons import Failure, workplace
from stage import Stage

# What a daemon at rest may gain in the last part of its life: stacks, and the allocator's slack.
GROWTH_KIB = 6 << 10
SHORTEST_FOR_GROWTH = 30
# About how long a daemon takes to close its files and empty its pool.
REST_SECONDS = 5


class Soak:
    def __init__(self, stage, verbose):
        self.stage, self.verbose = stage, verbose
        self.started = time.monotonic()
        self.done = Counter()
        self.doing = "starting"
        self.asan = stage.server.has_asan()
        self.brief = {"kill-client": self.kill_client}
        self.restarts = {}
        self.alone = {}
        self.lasting = {f"cut-{kind}": partial(faults.cut_path, stage, kind)
                        for kind in stage.addresses}
        self.lasting["fill-disk"] = partial(faults.fill_disk, stage)
        for kind in ("hung-upstream", "greedy", "slow"):
            self.lasting[f"neighbours-{kind}"] = partial(faults.bad_neighbours, stage, kind)
        for daemon in stage.daemons:
            name = daemon.name
            self.brief[f"reload-{name}"] = partial(self.reload, daemon)
            for number in (signal.SIGTERM, signal.SIGKILL):
                restart = partial(faults.restart, stage, daemon, number)
                self.restarts[f"{number.name}-{name}"] = restart
            self.lasting[f"descriptors-{name}"] = partial(faults.starve_descriptors, stage, daemon)
            if not self.asan:
                self.lasting[f"memory-{name}"] = partial(faults.starve_memory, stage, daemon)
                self.alone[f"heap-{name}"] = partial(faults.starve_heap, stage, daemon)
        # With few arenas, and room in each, a limit on address space refuses buffers and stacks
        # but not the heap, and the daemon must live through it.
        os.environ.update(MALLOC_ARENA_MAX="4", MALLOC_TOP_PAD_=str(32 << 20))
        if self.asan:
            print("ASan cannot run under a limit on memory, so memory and heap are not starved")
            # Freed memory that it holds back would look like a leak.
            os.environ["ASAN_OPTIONS"] = os.getenv("ASAN_OPTIONS", "") + ":quarantine_size_mb=16"
            excused = Path(__file__).resolve().parents[1] / "support/no-descriptors.supp"
            os.environ["UBSAN_OPTIONS"] = f"halt_on_error=1:suppressions={excused}"

    def elapsed(self):
        return time.monotonic() - self.started

    def kill_client(self):
        # Even after SIGKILL, a process waits until its hard mount has written its dirty pages.
        stuck = self.doing.startswith(("cut-rdma", "descriptors-server", "memory-server"))
        loads = [load for load in self.stage.loads if not (stuck and load.mounted_on)]
        faults.kill_client(self.stage, self.stage.random.choice(loads))

    def reload(self, daemon):
        starved = self.doing.startswith((f"descriptors-{daemon.name}", f"memory-{daemon.name}"))
        faults.reload(self.stage, daemon, starved)

    def inflict(self, lasting, brief):
        """A brief fault within a lasting one. Either may be None."""
        stage = self.stage
        names = [name for name in (lasting, brief) if name]
        self.doing = " with ".join(names)
        if self.verbose:
            print(f"{self.elapsed():7.1f} {self.doing}")
        no_space = {load: load.count("no_space") for load in stage.loads}
        timeouts = stage.count("timeouts")
        with self.lasting[lasting]() if lasting else nullcontext():
            if brief:
                {**self.brief, **self.restarts, **self.alone}[brief]()
        stage.await_progress()
        for load, before in no_space.items():
            if lasting != "fill-disk" and load.count("no_space") != before:
                raise Failure(f"{load.name} was told that the disk is full, and it is not")
        if not self.doing.startswith("cut-") and stage.count("timeouts") != timeouts:
            raise Failure("a call has timed out, and no path was cut")
        self.done.update(names)
        stage.pass_time(0.5)

    def rounds(self, brief, alone, until):
        """Shuffles and deals until the time is over. On the host, each fault has a turn first."""
        random = self.stage.random
        whole = not self.stage.rdma
        while True:
            hands = [[*self.lasting, None], [*brief, None]]
            for hand in hands:
                hand += [None] * (max(map(len, hands)) - len(hand))
                random.shuffle(hand)
            pairs = [*zip(*hands), *((None, name) for name in alone)]
            random.shuffle(pairs)
            for pair in pairs:
                if not whole and self.elapsed() >= until:
                    return
                if any(pair):
                    self.inflict(*pair)
            whole = False

    def start_loads(self):
        self.doing = "starting the clients"
        for load in self.stage.loads:
            self.stage.start_load(load)
        self.stage.await_progress()

    def rest(self, descriptors):
        """Without clients, each daemon must give back all that it took for them."""
        self.doing = "resting"
        self.stage.stop_loads()
        for daemon, most in descriptors.items():
            def excess():
                status = daemon.ask("status")
                held = {"connections": status["connections"], "pool bytes": status["pool"]["bytes"],
                        "descriptors": len(daemon.descriptors()) - most}
                return {name: count for name, count in held.items() if count > 0}

            self.stage.wait_until(lambda: f"{daemon.name} gives back {excess()}",
                                  lambda: not excess() or time.sleep(0.3))
        memory = {daemon: daemon.kib("RssAnon") for daemon in descriptors}
        print(f"{self.elapsed():7.1f} at rest:", ", ".join(
            f"{daemon.name} {kib} KiB and {len(daemon.descriptors())} descriptors"
            for daemon, kib in memory.items()))
        return memory

    def level_off(self, seconds, descriptors):
        """A restart would hide a leak, so the daemons now live to the end."""
        self.rounds(self.brief, [], seconds * 0.6)
        first = self.rest(descriptors)
        self.start_loads()
        self.rounds(self.brief, [], seconds - REST_SECONDS)
        for daemon, kib in self.rest(descriptors).items():
            if kib > first[daemon] + GROWTH_KIB * (8 if self.asan else 1):
                raise Failure(f"{daemon.name} has grown from {first[daemon]} KiB to {kib}")

    def run(self, seconds):
        stage = self.stage
        for daemon in stage.daemons:
            stage.start_daemon(daemon)
        # A reload may add a listener and an export.
        descriptors = {daemon: len(daemon.descriptors()) + 4 for daemon in stage.daemons}
        self.start_loads()
        if stage.rdma:
            # However short the run, the hard mount meets both kinds of restart, and a cut.
            self.inflict(None, "SIGTERM-server")
            self.inflict(None, "SIGKILL-server")
            self.inflict("cut-rdma", None)
        with_restarts = [*self.brief, *self.restarts]
        if seconds < SHORTEST_FOR_GROWTH:
            print(f"under {SHORTEST_FOR_GROWTH} s, the growth of memory is not judged")
            self.rounds(with_restarts, self.alone, seconds - REST_SECONDS)
            self.rest(descriptors)
        else:
            self.rounds(with_restarts, self.alone, seconds * 0.4)
            self.level_off(seconds, descriptors)
        self.doing = "stopping"
        for daemon in reversed(stage.daemons):
            daemon.stop()

    def report(self):
        print("faults:", ", ".join(f"{count} {name}" for name, count in sorted(self.done.items())))
        for load in self.stage.loads:
            print(f"{load.name}: {load.count('steps')} steps, {load.count('setbacks')} setbacks,",
                  f"{load.count('timeouts')} timeouts, {load.count('no_space')} times no space")

    def explain(self):
        print("--- listening in TCP", subprocess.getoutput("ss -ltn"), sep="\n")
        for each in self.stage.daemons + self.stage.loads:
            if each.log.exists() and (lines := each.output().split("\nready\n")[-1].splitlines()):
                print(f"--- {each.name}", *lines[-60:], sep="\n")
            if each.process and each.process.poll() is None:
                try:
                    print(f"--- {each.name}'s threads:", ", ".join(each.threads()))
                    for table in ("connections", "calls") if each in self.stage.daemons else ():
                        print(*each.ask(table, seconds=10)[table], sep="\n")
                except (Failure, OSError) as failure:
                    print(f"--- {each.name} cannot be examined: {failure}")


def main():
    parser = argparse.ArgumentParser("tests/soak/run", description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("--seconds", type=int, default=60,
                        help="about how long; on the host, each fault has a turn anyway")
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    parser.add_argument("--verbose", action="store_true", help="name each fault as it comes")
    parser.add_argument("--export", type=Path,
                        help="a small, empty file system to fill, in place of a new tmpfs")
    parser.add_argument("--rdma", metavar="ADDRESS",
                        help="in the lab: use rdma:// at this address, and a kernel mount")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(f"seed {options.seed}")
    with workplace() as work:
        soak = Soak(Stage(options.build.resolve(), work, Random(options.seed), options.rdma,
                          options.export), options.verbose)
        try:
            soak.run(options.seconds)
        except (Failure, OSError, subprocess.TimeoutExpired) as failure:
            soak.explain()
            soak.report()
            print(f"FAILED after {soak.elapsed():.0f} s of seed {options.seed}, in {soak.doing}:",
                  failure)
            return 1
        soak.report()
        print(f"passed after {soak.elapsed():.0f} s of seed {options.seed}")
    return 0


sys.exit(main())
