"""Runs the commands of one build, in a folder of their own."""
import contextlib
import os
import pathlib
import subprocess
import threading

SOURCE = pathlib.Path(__file__).resolve().parents[2]
FIXTURES = SOURCE / "tests/surface/fixtures"
TIMEOUT = 60


class NotComparable(Exception):
    """The fixture says nothing about this machine."""


class Build:
    def __init__(self, folder, work):
        self.folder = folder
        self.work = work
        commands = [f"{folder}/cmd/{name}" for name in ("rdmarpcd", "rdmarpcctl", "rdmarpc")]
        for command in map(pathlib.Path, commands):
            if not (command / command.name).exists():
                raise SystemExit(f"Bail out! {command.name} is not built in {folder}")
        environment = {name: value for name, value in os.environ.items()
                       if not name.startswith("RDMARPC_")}
        environment.update(PATH=":".join([*commands, os.environ["PATH"]]), LC_ALL="C")
        self.options = {"cwd": work, "env": environment, "text": True}

    def attempt(self, *command):
        return subprocess.run(command, capture_output=True, timeout=TIMEOUT, **self.options)

    def run(self, *command):
        result = self.attempt(*command)
        if result.returncode != 0:
            raise RuntimeError(f"{command[0]} exited with {result.returncode}: {result.stderr}")
        return result.stdout

    @contextlib.contextmanager
    def daemon(self, *options):
        """Yields what it announces: the first address for "listening", "admin" and "metrics"."""
        log = self.work / "daemon.log"
        with log.open("w") as errors, subprocess.Popen(
                ["rdmarpcd", *options], stdout=subprocess.PIPE, stderr=errors,
                **self.options) as process:
            watchdog = threading.Timer(TIMEOUT, process.kill)
            watchdog.start()
            try:
                addresses = {}
                while (line := process.stdout.readline()) != "ready\n":
                    if not line:
                        raise RuntimeError(f"rdmarpcd did not start: {log.read_text()}")
                    what, _, address = line.strip().partition(" on ")
                    addresses.setdefault(what, address)
                yield addresses
            finally:
                watchdog.cancel()
                process.kill()

    def plain_daemon(self, *options):
        return self.daemon("--listen", "tcp://127.0.0.1:0", "--allow", "127.0.0.1", "--shards", "1",
                           "--admin", "off", "--no-rpcbind", "--state-dir", "state", *options)
