"""A server, a gateway in front of it, and clients of both on every transport."""

import select
import socket
import time
from pathlib import Path

from daemons import Daemon, mount_tmpfs, run, wait_until
from loads import Load

# Each kind of listener has its own address, so that its path can be cut alone.
IWARP, TCP = "127.0.0.2", "127.0.0.3"
# The program that the neighbours of bench/harness/neighbours.py call in vain.
UNANSWERED = 0x2FFF0099

# Small enough to fill, so that what grows after that is a leak.
BOUNDS = dict(shards=2, workers=4, pool_budget="16MiB", pool_low_watermark=0,
              reply_cache_size="512KiB", session_linger="2s", stall_timeout="10s")


class Stage:
    def __init__(self, build, work, random, rdma, export):
        self.random, self.work = random, work
        self.export = export or work / "export"
        if not export:
            mount_tmpfs(self.export, "64M")
        self.spare_export = work / "spare"
        self.spare_export.mkdir()
        self.mountpoint = work / "mnt" if rdma else None
        self.rdma = rdma
        self.addresses = {"rdma": rdma or IWARP, "tcp": TCP}
        self.allow = ["127.0.0.0/8", self.addresses["rdma"]]
        self.rxe_interfaces = [parent.read_text().strip() for parent in
                               Path("/sys/class/infiniband").glob("*/parent") if rdma]
        # RoCE gives up on a disconnect that a cut has lost, so only idleness shows the peer gone.
        bounds = {**BOUNDS, "idle_timeout": "15s"} if self.rxe_interfaces else BOUNDS

        fast = ("rdma://" if rdma else "rdma+tcp://") + self.addresses["rdma"]
        direct = [f"{fast}:20049", f"tcp://{TCP}:2049"]
        forwarded = [f"{fast}:20050", f"tcp://{TCP}:2050"]
        self.server = Daemon(build, work, "server", listen=direct, allow=self.allow, **bounds)
        self.gateway = Daemon(build, work, "gateway", listen=forwarded, allow=self.allow,
                              forward=direct[1], **bounds)
        self.daemons = [self.server, self.gateway]
        # The kernel accepts its connections, and nobody reads them.
        self.hung_upstream = socket.create_server((TCP, 2051))
        self.server.routes[UNANSWERED] = f"tcp://{TCP}:2051"
        self.public = work / "public"
        self.public.mkdir()
        for number in range(16):
            (self.public / str(number)).touch()

        def load(*arguments):
            return Load(build, work, self.export, *arguments)

        self.session = load("session", ",".join(direct))
        self.through = {self.server: [load("rdma", direct[0])],
                        self.gateway: [load("gateway-rdma", forwarded[0])]}
        self.loads = [self.session]
        if rdma:
            self.loads.append(load("kernel", "mounted", self.mountpoint))
        else:
            self.through[self.server].append(load("tcp", direct[1]))
            self.through[self.server].append(load("nfs4-rdma", f"nfs4:{direct[0]}"))
            self.through[self.gateway].append(load("gateway-tcp", forwarded[1]))
            self.through[self.gateway].append(load("nfs4-gateway-tcp", f"nfs4:{forwarded[1]}"))
        self.loads += self.through[self.server] + self.through[self.gateway]

    def configure(self, daemon, **changes):
        """A good file, which differs from the last in ways that no client may notice."""
        def maybe(item):
            return [item] * self.random.randrange(2)

        exports = []
        if daemon is self.server:
            options = ["no_root_squash", *maybe("force_index"), *maybe("manage_gids")]
            # On a device the loads mount over RDMA, where nothing proves that they are root.
            options += ["insecure"] if self.rdma else []
            exports = [(self.export, ",".join(options)), (self.public, "insecure,no_root_squash"),
                       *maybe((self.spare_export, "ro"))]
        spare = f"tcp://127.0.0.4:{3000 + self.daemons.index(daemon)}"
        daemon.configure(exports, listen=daemon.settings["listen"] + maybe(spare),
                         allow=self.allow + maybe("127.0.0.5"), **changes)

    def start_daemon(self, daemon):
        daemon.settings["spin"] = self.random.choice(["0", "50us"])
        self.configure(daemon)
        daemon.start()

    def start_load(self, load):
        if load.mounted_on and not self.mountpoint.is_mount():
            run("mount", "--mkdir", "-t", "nfs", f"{self.rdma}:{self.export}", self.mountpoint,
                "-o", "hard,timeo=100,vers=3,proto=rdma,port=20049,nolock",
                "-o", f"mountproto=tcp,mountaddr={TCP},mountport=2049")
        load.start(self.random.getrandbits(32))

    def drop_hung_connections(self):
        while select.select([self.hung_upstream], [], [], 0)[0]:
            self.hung_upstream.accept()[0].close()

    def stop_loads(self):
        for load in self.loads:
            load.stop()
        if self.mountpoint:
            run("umount", self.mountpoint)

    def wait_until(self, what, condition):
        wait_until(what, lambda: all(each.check_alive() for each in self.daemons + self.loads)
                   and condition())

    def pass_time(self, most):
        end = time.monotonic() + self.random.uniform(0, most)
        self.wait_until("time passes", lambda: time.monotonic() >= end)

    def count(self, field):
        return sum(load.count(field) for load in self.loads)

    def await_progress(self, unless=lambda: False):
        """Two steps, since the first may have been all but over."""
        marks = {load: load.steps() for load in self.loads}

        def behind():
            return [load.name for load, before in marks.items()
                    if any(now < then + 2 for now, then in zip(load.steps(), before))]

        self.wait_until(lambda: f"progress by {', '.join(behind())}",
                        lambda: not behind() or unless())
