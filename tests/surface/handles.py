"""A daemon must accept the file handles that the first release gave out.

A handle holds an inode number, so no stored one names a file of another machine. This is therefore
a second maker of handles, written from docs/internals/file-handles.md. It must reproduce those in
handles.txt, which
a daemon made with the key in state/, and the daemon must accept what it makes for files here.
Neither fixture is ever recorded again.
"""
import ctypes
import hashlib
import os
import shutil
import socket
import struct

from build import FIXTURES, TIMEOUT

NFS3_OK, NFS3ERR_STALE = 0, 70
AT_FDCWD, AT_HANDLE_FID = -100, 0x200


def siphash_128(key, data):
    mask = (1 << 64) - 1
    k0, k1 = struct.unpack("<2Q", key)
    constants = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    v = [constant ^ k for constant, k in zip(constants, (k0, k1 ^ 0xee, k0, k1))]

    def rotated(word, bits):
        return (word << bits | word >> (64 - bits)) & mask

    def rounds(count):
        for _ in range(count):
            for a, b, bits, turn in ((0, 1, 13, 32), (2, 3, 16, 0), (0, 3, 21, 0), (2, 1, 17, 32)):
                v[a] = (v[a] + v[b]) & mask
                v[b] = rotated(v[b], bits) ^ v[a]
                v[a] = rotated(v[a], turn)

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data)])
    for (word,) in struct.iter_unpack("<Q", padded):
        v[3] ^= word
        rounds(2)
        v[0] ^= word
    result = b""
    for index, mark in ((2, 0xee), (1, 0xdd)):
        v[index] ^= mark
        rounds(4)
        result += struct.pack("<Q", v[0] ^ v[1] ^ v[2] ^ v[3])
    return result


def blake2b(data, key=b""):
    return hashlib.blake2b(data, digest_size=16, key=key).digest()


def export_id(name):
    """Of an export that is named by its path, or as fsid=N."""
    if name.startswith("fsid="):
        return struct.pack(">Q", int(name[len("fsid="):]))
    return blake2b(name.encode())[:8]


def signed(body, root_body):
    secret = bytes.fromhex((FIXTURES / "state/handle-key").read_text().split()[-1])
    return body + siphash_128(blake2b(root_body, secret), body)[:12]


def tag_of(build, path):
    """The kind of tag, the kernel's type and the tag."""
    for flags in (0, AT_HANDLE_FID):
        handle = ctypes.create_string_buffer(struct.pack("Ii", 128, 0), 8 + 128)
        if ctypes.CDLL(None).name_to_handle_at(AT_FDCWD, bytes(path), handle,
                                               ctypes.byref(ctypes.c_int()), flags) == 0:
            size, kernel_type = struct.unpack_from("Ii", handle)
            tag = handle.raw[8:8 + size]
            return (1, kernel_type, tag) if flags == 0 and size <= 32 else (2, 0, blake2b(tag))
    birth = build.run("stat", "--format=%.9W", path).split(".")
    return 3, 0, struct.pack(">qI", *map(int, birth))


def body_of(build, name, path):
    kind, kernel_type, tag = tag_of(build, path)
    inode = struct.pack(">Q", os.stat(path).st_ino)
    return struct.pack(">BBH", 1, kind, kernel_type) + export_id(name) + inode + tag


def getattr_of(port, handle):
    """The status of an NFSv3 GETATTR, and the file's id."""
    call = struct.pack(">11I", 1, 0, 2, 100003, 3, 1, 0, 0, 0, 0, len(handle))
    call += handle + bytes(-len(handle) % 4)
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as connection:
        connection.sendall(struct.pack(">I", 1 << 31 | len(call)) + call)
        with connection.makefile("rb") as stream:
            reply = stream.read(struct.unpack(">I", stream.read(4))[0] & ~(1 << 31))
    [status] = struct.unpack_from(">I", reply, 24)
    return status, struct.unpack_from(">Q", reply, 80)[0] if status == NFS3_OK else None


def check_stored():
    for line in (FIXTURES / "handles.txt").read_text().splitlines():
        name, *stored = line.split()
        stored = [bytes.fromhex(handle) for handle in stored]
        bodies = [handle[:4] + export_id(name) + handle[12:-12] for handle in stored]
        if [signed(body, bodies[0]) for body in bodies] != stored:
            yield f"handles.py no longer makes the stored handles of {name}"


def check_daemon(build):
    shutil.copytree(FIXTURES / "state", build.work / "state")
    (build.work / "state/handle-key").chmod(0o600)
    by_path, by_fsid = build.work / "by-path", build.work / "by-fsid"
    exports = {str(by_path): by_path, "fsid=7": by_fsid}
    for root in exports.values():
        (root / "folder").mkdir(parents=True)
        (root / "folder/file").touch()
    with build.plain_daemon("--export", by_path,
                            "--export-with", by_fsid, "fsid=7,force_index") as addresses:
        port = int(addresses["listening"].rpartition(":")[2])
        for name, root in exports.items():
            for path in (root / "folder/file", root / "folder", root):
                handle = signed(body_of(build, name, path), body_of(build, name, root))
                if (answer := getattr_of(port, handle)) != (NFS3_OK, path.stat().st_ino):
                    yield f"a mounted client would lose {path}: GETATTR gave {answer}"
                forged = handle[:-1] + bytes([handle[-1] ^ 1])
                if (answer := getattr_of(port, forged))[0] != NFS3ERR_STALE:
                    yield f"a forged handle of {path} is not stale: GETATTR gave {answer}"


def check(build):
    """Returns the lines of a complaint, if there is one."""
    return [*check_stored(), *check_daemon(build)]
