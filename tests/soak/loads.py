"""The clients of the soak, and the audit of what they were told is written."""

import mmap
import shutil
import signal
import struct
from collections import namedtuple

from daemons import Failure, Process

STREAMS = 3
# Ledger, in folder.h.
Header = namedtuple("Header",
                    "steps setbacks no_space timeouts rdma_is_up tcp_is_up doubt_begin doubt_end")
HEADER = struct.Struct(f"{len(Header._fields)}Q")
CAPACITY = 2 << 20


class Stream:
    def __init__(self, folder, path):
        self.folder, self.path = folder, path
        with path.open("w+b") as file:
            file.truncate(HEADER.size + CAPACITY)
            self.ledger = mmap.mmap(file.fileno(), 0)

    def header(self):
        return Header(*HEADER.unpack_from(self.ledger))

    def audit(self):
        """Reads the server's disk itself, so that no cache can stand in for it."""
        header = self.header()
        found = (self.folder / "data").read_bytes().ljust(CAPACITY, b"\0")
        due = self.ledger[HEADER.size:]
        begin, end = min(header.doubt_begin, header.doubt_end), header.doubt_end
        if found[:begin] != due[:begin] or found[end:] != due[end:]:
            raise Failure(f"{self.folder}/data is not as it was acknowledged")
        self.ledger.close()
        self.path.unlink()
        # A killed client's last call may still be making a name.
        shutil.rmtree(self.folder, ignore_errors=True)


class Load(Process):
    """Each life has new folders, since a call of the last one may still be on its way."""

    def __init__(self, build, work, export, name, urls, mounted_on=None):
        super().__init__(f"client {name}", work / f"client-{name}.log")
        self.program = build / "tests/soak/soak_load"
        self.export, self.urls, self.mounted_on = export, urls, mounted_on
        self.lives = 0
        self.streams = []
        self.earlier = dict.fromkeys(Header._fields, 0)

    def make_next_folders(self):
        names = [f"{self.log.stem}-{self.lives + 1}-{index}" for index in range(STREAMS)]
        for name in names:
            (self.export / name).mkdir(exist_ok=True)
            (self.export / name / "data").touch()
        return names

    def start(self, seed):
        self.streams = [Stream(self.export / name, self.log.with_name(name))
                        for name in self.make_next_folders()]
        self.lives += 1
        words = [word for stream in self.streams
                 for word in ((self.mounted_on or self.export) / stream.folder.name, stream.path)]
        self.spawn(self.program, self.urls, seed, *words)

    def stop(self, number=signal.SIGTERM):
        super().stop(number)
        self.earlier = {field: self.count(field) for field in Header._fields}
        while self.streams:
            self.streams.pop().audit()

    def steps(self):
        return [stream.header().steps for stream in self.streams]

    def count(self, field):
        return self.earlier[field] + sum(getattr(each.header(), field) for each in self.streams)
