"""Daemons to start, watch and end, within the namespaces that `enter` has made."""

import contextlib
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# How long anything may take before it is called a hang.
PATIENCE = 120


class Failure(Exception):
    pass


def run(*command):
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode != 0:
        raise Failure(f"status {done.returncode} from {' '.join(words)}: {done.stderr}")
    return done.stdout


def wait_until(what, condition):
    """`what` may be a function, to describe the state in which it was given up."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"not within {PATIENCE} s: {what() if callable(what) else what}")
        time.sleep(0.03)


def mount_tmpfs(folder, size):
    folder.mkdir(exist_ok=True)
    run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder)


@contextlib.contextmanager
def workplace():
    if os.getpid() != 1:
        sys.exit("this must be started through tests/soak/enter")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    run("ip", "link", "set", "lo", "up")
    work = Path(tempfile.mkdtemp())
    mount_tmpfs(work, "50%")
    try:
        yield work
    finally:
        run("umount", "--lazy", "--no-canonicalize", work)
        work.rmdir()


class Process:
    def __init__(self, name, log):
        self.name, self.log, self.process = name, log, None

    def spawn(self, *command):
        with self.log.open("a") as log:
            self.process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log,
                                            stdin=subprocess.DEVNULL)

    @property
    def pid(self):
        return self.process.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def threads(self):
        """Where in the kernel each one waits."""
        return [f"{(task / 'comm').read_text().strip()} in {(task / 'wchan').read_text()}"
                for task in Path(f"/proc/{self.pid}/task").iterdir()]

    def check_alive(self):
        if self.process and self.process.poll() is not None:
            raise Failure(f"{self.name} has ended with status {self.process.returncode}")
        return True

    def stop(self, number=signal.SIGTERM):
        """A clean exit also shows that the sanitizers found nothing."""
        self.check_alive()
        self.process.send_signal(number)
        wait_until(f"{self.name} ends", lambda: self.process.poll() is not None)
        # A client that has only just started has no handler yet to turn its signal into SIGKILL.
        if self.process.returncode not in ([0] if number == signal.SIGTERM else
                                           [-number, -signal.SIGKILL]):
            raise Failure(f"{self.name} has stopped with status {self.process.returncode}")
        self.process = None


class Daemon(Process):
    def __init__(self, build, work, name, **settings):
        super().__init__(name, work / f"{name}.log")
        self.build = build
        self.file = work / f"{name}.toml"
        self.admin = f"unix:{work}/{name}.sock"
        self.settings = {"admin": self.admin, "rpcbind": False, "state_dir": f"{work}/state",
                         "spin": "0", **settings}
        self.routes = {}

    def configure(self, exports=(), **changes):
        lines = [f"{key.replace('_', '-')} = {json.dumps(value)}"
                 for key, value in {**self.settings, **changes}.items()]
        for program, upstream in self.routes.items():
            lines += ["[[route]]", f"program = {program}", f'upstream = "{upstream}"']
        for path, options in exports:
            lines += ["[[export]]", f'path = "{path}"', f'options = "{options}"']
        self.file.write_text("\n".join(lines) + "\n")

    def start(self):
        self.log.write_text("")
        self.spawn(self.build / "cmd/rdmarpcd/rdmarpcd", "--config", self.file)
        wait_until(f"{self.name} is ready",
                   lambda: self.check_alive() and "\nready\n" in self.output())

    def ask(self, *command, seconds=PATIENCE):
        return json.loads(run(self.build / "cmd/rdmarpcctl/rdmarpcctl", "--admin", self.admin,
                              "--timeout", f"{seconds}s", "--json", *command))

    def descriptors(self):
        return sorted(int(name) for name in os.listdir(f"/proc/{self.pid}/fd"))

    def kib(self, field):
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1])

    def has_asan(self):
        return b"__asan_init" in (self.build / "cmd/rdmarpcd/rdmarpcd").read_bytes()
