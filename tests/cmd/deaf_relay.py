"""deaf_relay.py PORT SERVER_PORT PROCEDURE

Relays one RPC connection on loopback, but for the calls to one procedure, which it drops.
"""

import socket
import sys
import threading

port, server_port, procedure = map(int, sys.argv[1:])
listener = socket.create_server(("127.0.0.1", port))
print("ready", flush=True)
client, _ = listener.accept()
server = socket.create_connection(("127.0.0.1", server_port))


def relay_replies():
    while data := server.recv(65536):
        client.sendall(data)


threading.Thread(target=relay_replies, daemon=True).start()
calls = client.makefile("rb")
while mark := calls.read(4):
    call = calls.read(int.from_bytes(mark, "big") & 0x7FFFFFFF)
    if int.from_bytes(call[20:24], "big") != procedure:
        server.sendall(mark + call)
