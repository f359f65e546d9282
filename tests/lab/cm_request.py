"""usage: cm_request.py SOURCE SERVER PORT CLAIM [ALTERNATE]

Sends one RoCE v2 connection request from SOURCE, whose private data names CLAIM as its sender, and
prints whether it was accepted or rejected. ALTERNATE is the GID of a second path.
"""

import ipaddress
import os
import socket
import struct
import sys
import zlib

ROCE_PORT = 4791
REQUEST, REJECT, REPLY = 0x10, 0x12, 0x13
IP_MTU_DISCOVER, IP_PMTUDISC_DO, UDP_NO_CHECK6_RX = 10, 2, 102

source, server, claim, *alternate = map(ipaddress.ip_address, sys.argv[1:3] + sys.argv[4:])
port = int(sys.argv[3])


def path(origin):
    gids = b"".join((b"\0" * 10 + b"\xff\xff" + end.packed)[-16:] for end in (origin, server))
    return b"\xff" * 4 + gids + struct.pack(">IBBBB", 0, 0, 64, 0, 14 << 3)


def request(name):
    service = 0x0106 << 16 | port
    fields = name + struct.pack(">4xQ8s8x", service, os.urandom(8))
    fields += struct.pack(">IIIIHBB", 0x77 << 8 | 1, 1, 20 << 3, 20 << 3 | 7, 0xFFFF, 3 << 4, 0)
    fields += path(source) + (path(alternate[0]) if alternate else bytes(44))
    fields += struct.pack(">BBH", 0, claim.version << 4, 40000)
    fields += claim.packed.rjust(16, b"\0") + server.packed.rjust(16, b"\0")
    header = struct.pack(">BBBB4x8sH6x", 1, 7, 2, 3, os.urandom(8), REQUEST)
    return (header + fields).ljust(256, b"\0")


def datagram(message):
    def headers(reserved):
        return struct.pack(">BBHB3sIII", 0x64, 0, 0xFFFF, reserved, b"\0\0\1", 0, 0x80010000, 1)

    length = 8 + len(headers(0)) + len(message) + 4
    # The invariant CRC covers the IP and UDP headers, with ones for what may change on the way.
    if source.version == 4:
        ip = struct.pack(">BBHHHBBH", 0x45, 0xFF, 20 + length, 0, 0x4000, 0xFF, 17, 0xFFFF)
    else:
        ip = struct.pack(">IHBB", 0x6FFFFFFF, length, 17, 0xFF)
    udp = struct.pack(">HHHH", ROCE_PORT, ROCE_PORT, length, 0xFFFF)
    covered = b"\xff" * 8 + ip + source.packed + server.packed + udp + headers(0xFF) + message
    return headers(0) + message + struct.pack("<I", zlib.crc32(covered))


family = socket.AF_INET if source.version == 4 else socket.AF_INET6
with socket.socket(family, socket.SOCK_DGRAM) as link:
    # This also makes the IPv4 identification 0.
    link.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
    link.setsockopt(socket.IPPROTO_UDP, UDP_NO_CHECK6_RX, 1)
    link.bind((str(source), ROCE_PORT))
    link.settimeout(20)
    name = os.urandom(4)
    link.sendto(datagram(request(name)), (str(server), ROCE_PORT))
    while True:
        answer = link.recv(1024)[20:]
        kind = int.from_bytes(answer[16:18], "big")
        if answer[28:32] == name and kind in (REJECT, REPLY):
            print("accepted" if kind == REPLY else "rejected")
            break
