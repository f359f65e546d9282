"""Clients that are bad neighbours, on plain sockets from addresses of 127.0.1.0/24.

It prints "ready" once it is at work, and goes on until it is killed or its time is over.
"""

import argparse
import contextlib
import itertools
import os
import random
import socket
import struct
import threading
import time
from typing import Callable, Iterator

MIB = 1 << 20
NFS, MOUNT, ECHO = 100003, 100005, 0x20049001
UNANSWERED = 0x2FFF0099
MNT, LOOKUP, READ, WRITE, ECHO_READ = 1, 3, 6, 7, 1
UNSTABLE, FILE_SYNC = 0, 2
DEPTH = 128
LONGEST_SECONDS = 600

xids = itertools.count(random.getrandbits(30))


def words(*numbers: int) -> bytes:
    return struct.pack(f">{len(numbers)}I", *numbers)


def opaque(data: bytes) -> bytes:
    return words(len(data)) + data + bytes(-len(data) % 4)


def record(program: int, procedure: int, arguments: bytes) -> bytes:
    credential = words(1) + opaque(words(0, 0, os.getuid(), os.getgid(), 0))
    version = 3 if program in (NFS, MOUNT) else 1
    message = words(next(xids), 0, 2, program, version, procedure) + credential + words(0, 0)
    return words(1 << 31 | len(message) + len(arguments)) + message + arguments


class Connection:
    def __init__(self, server: tuple[str, int], host: int, window: int = 0) -> None:
        self.socket = socket.socket()
        if window:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        self.socket.bind((f"127.0.1.{host}", 0))
        self.socket.connect(server)
        self.input = self.socket.makefile("rb")

    def receive(self) -> bytes:
        """Gives what follows the status of the next reply."""
        mark = self.input.read(4)
        if not mark:
            raise ConnectionError("the server has closed the connection")
        return self.input.read(int.from_bytes(mark, "big") & ~(1 << 31))[28:]

    def ask_for_handle(self, program: int, procedure: int, arguments: bytes, at: int = 0) -> bytes:
        self.socket.sendall(record(program, procedure, arguments))
        results = self.receive()[at:]
        size = int.from_bytes(results[:4], "big")
        if not 0 < size <= 64:
            raise RuntimeError(f"procedure {procedure} of program {program} gave no handle")
        return opaque(results[4:4 + size])

    def keep_busy(self, calls: Iterator[bytes], depth: int) -> None:
        self.socket.sendall(b"".join(itertools.islice(calls, depth)))
        for call in calls:
            self.receive()
            self.socket.sendall(call)


class Neighbours:
    def __init__(self, options: argparse.Namespace) -> None:
        self.server = (options.host, options.port)
        self.options = options
        self.idle: list[Connection] = []

    def root(self) -> bytes:
        mount = Connection((self.options.host, self.options.mount_port or self.options.port), 1)
        return mount.ask_for_handle(MOUNT, MNT, opaque(self.options.export.encode()))

    def file(self, name: str) -> bytes:
        return Connection(self.server, 1).ask_for_handle(NFS, LOOKUP,
                                                         self.root() + opaque(name.encode()))

    @staticmethod
    def start(work: Callable[..., object], *arguments: object) -> None:
        def run() -> None:
            with contextlib.suppress(OSError):
                work(*arguments)
        threading.Thread(target=run, daemon=True).start()

    def write_to_hung_export(self) -> None:
        """Three hosts have 100 WRITEs of 1 MiB each in flight, to the files 0, 1 and 2."""
        for host in range(3):
            arguments = self.file(str(host)) + words(0, 0, MIB, UNSTABLE) + opaque(bytes(MIB))
            calls = map(record, itertools.repeat(NFS), itertools.repeat(WRITE),
                        itertools.repeat(arguments, 100))
            self.start(Connection(self.server, 10 + host).keep_busy, calls, 100)

    def call_hung_upstream(self) -> None:
        """Three hosts make calls whose replies could have any size."""
        for host in range(3):
            calls = (record(UNANSWERED, 1, b"") for _ in range(DEPTH))
            # The thread ends once it has sent the calls, and the connection must outlast that.
            self.idle.append(Connection(self.server, 10 + host))
            self.start(self.idle[-1].keep_busy, calls, DEPTH)

    def be_greedy(self) -> None:
        """One host keeps 2,048 small stable WRITEs in flight, to the files 0 to 15."""
        def writes(file: bytes) -> Iterator[bytes]:
            while True:
                yield record(NFS, WRITE, file + words(0, 0, 512, FILE_SYNC) + opaque(bytes(512)))

        for number in range(16):
            self.start(Connection(self.server, 20).keep_busy, writes(self.file(str(number))), DEPTH)

    def read_slowly(self) -> None:
        """Three hosts ask for 128 MiB each, and take 1 MB a second. It is the file "data" if there
        is an export, and the echo program's zeros otherwise."""
        def read(connection: Connection, call: tuple[int, int, bytes]) -> None:
            owed = DEPTH * MIB
            while True:
                for _ in range(owed // MIB):
                    connection.socket.sendall(record(*call))
                owed = owed % MIB + len(connection.socket.recv(50_000))
                time.sleep(0.05)

        call = ((NFS, READ, self.file("data") + words(0, 0, MIB)) if self.options.export else
                (ECHO, ECHO_READ, words(MIB, 0)))
        for host in range(3):
            self.start(read, Connection(self.server, 30 + host, 64 << 10), call)

    def burst_and_idle(self) -> None:
        """Each of 2,000 connections makes 128 LOOKUPs of "data" at once, and then none."""
        arguments = self.root() + opaque(b"data")
        burst = b"".join(record(NFS, LOOKUP, arguments) for _ in range(DEPTH))
        for first in range(0, 2000, 50):
            self.idle += [Connection(self.server, 40 + number % 100) for number in range(50)]
            for connection in self.idle[first:]:
                connection.socket.sendall(burst)
            for connection in self.idle[first:]:
                for _ in range(DEPTH):
                    connection.receive()


def main() -> None:
    kinds = {"hung-export": Neighbours.write_to_hung_export, "greedy": Neighbours.be_greedy,
             "hung-upstream": Neighbours.call_hung_upstream, "slow": Neighbours.read_slowly,
             "bursts": Neighbours.burst_and_idle}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("host")
    parser.add_argument("port", type=int)
    parser.add_argument("export", nargs="?")
    parser.add_argument("mount_port", nargs="?", type=int)
    options = parser.parse_args()
    neighbours = Neighbours(options)
    kinds[options.kind](neighbours)
    print("ready", flush=True)
    time.sleep(LONGEST_SECONDS)


if __name__ == "__main__":
    main()
