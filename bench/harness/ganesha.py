"""NFSv3 beside NFS-Ganesha, and through the gateway to it."""

from pathlib import Path

from processes import Server, drive
from stage import MIB, MOUNT_PORT, PEER_PORT, TCP_PORT, Measure, Sample, Stage, figure
from stage import write_test_file

NEIGHBOURS = "127.0.1.0/24"


def test_file(stage: Stage) -> Path:
    path = stage.work / "export/data"
    write_test_file(path, 64 * MIB)
    return path


def ganesha(stage: Stage, *exports: Path) -> Server:
    blocks = [f"""
        EXPORT {{
            Export_Id = {number}; Path = "{export}"; Pseudo = "/{number}"; Protocols = 3;
            SecType = sys; Squash = None; MaxRead = {MIB}; PrefRead = {MIB};
            CLIENT {{ Clients = {stage.client}, {NEIGHBOURS}; Access_Type = RW; }}
            FSAL {{ Name = VFS; }}
        }}""" for number, export in enumerate(exports, 1)]
    configuration = stage.work / "ganesha.conf"
    stage.run("cp", "/dev/stdin", configuration, feed=f"""
        NFS_CORE_PARAM {{
            Protocols = 3; NFS_Port = {PEER_PORT}; MNT_Port = {MOUNT_PORT};
            Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false;
        }}
        NFSV4 {{ Graceless = true; RecoveryRoot = "{stage.work}"; }}
        {"".join(blocks)}
    """)
    stage.need_rpcbind()
    return stage.serve(["ganesha.nfsd", "-F", "-f", configuration, "-L", "STDERR", "-p",
                        stage.work / "ganesha.pid"], "NFS SERVER INITIALIZED")


def libnfs(unit: str, size: int, depth: int, *, ours: bool) -> Measure:
    def measure(stage: Stage) -> Sample:
        file = test_file(stage)
        nfs, mount = (TCP_PORT, TCP_PORT) if ours else (PEER_PORT, MOUNT_PORT)
        url = f"nfs://{stage.host}{file}?nfsport={nfs}&mountport={mount}"
        with stage.exporting_daemon(file.parent) if ours else ganesha(stage, file.parent) as server:
            return figure(drive([stage.load("libnfs_load"), url, size, depth, stage.seconds],
                                stage.seconds, [server]), unit)
    return measure


def upstream_reads(*, through_gateway: bool) -> Measure:
    def measure(stage: Stage) -> Sample:
        file = test_file(stage)
        upstream = stage.tcp_url(PEER_PORT)

        def read(url: str, *servers: Server) -> Sample:
            return figure(drive([stage.load("nfs_reads"), url, stage.tcp_url(MOUNT_PORT), file, 4,
                                 stage.seconds], stage.seconds, servers), "MiB/s")

        with ganesha(stage, file.parent) as server:
            if not through_gateway:
                return read(upstream, server)
            with stage.daemon("--forward", upstream) as gateway:
                return read(stage.url, server, gateway)
    return measure
