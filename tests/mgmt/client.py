"""The admin service from Python. access.sh generates the stubs, and runs this."""
import pathlib
import sys

import admin_pb2 as pb
import admin_pb2_grpc
import grpc

TIMEOUT = 30
DIRECT = [("grpc.enable_http_proxy", 0)]


def expect(got, wanted):
    if got != wanted:
        raise AssertionError(f"got {got!r}, not {wanted!r}")


def failure(method, request):
    try:
        method(request, timeout=TIMEOUT)
    except grpc.RpcError as error:
        return error.code().name
    return None


def text_field(number, text):
    """A message of one short string. Debian packages no stubs for health and reflection."""
    return bytes([number << 3 | 2, len(text)]) + text.encode()


def health(address, service):
    # A channel of its own sees the health as it is now.
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        reply = check(text_field(1, service), timeout=TIMEOUT)
    return {b"\x08\x01": "SERVING", b"\x08\x02": "NOT_SERVING"}[reply]


def reflect(channel, request):
    method = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    return next(channel.stream_stream(method)(iter([request]), timeout=TIMEOUT))


def session(address, pid):
    channel = grpc.insecure_channel(address)
    admin = admin_pb2_grpc.AdminStub(channel)
    expect(admin.GetStatus(pb.GetStatusRequest(), timeout=TIMEOUT).pid, int(pid))
    stats = admin.GetStats(pb.GetStatsRequest(), timeout=TIMEOUT)
    expect([(each.procedure, each.calls) for each in stats.procedures], [("NULL", 4)])

    expect(b"rdmarpc.admin.v1.Admin" in reflect(channel, text_field(7, "*")), True)
    expect(b"WatchLoad" in reflect(channel, text_field(4, "rdmarpc.admin.v1.Admin")), True)

    expect(failure(admin.AddExport, pb.AddExportRequest(path="relative")), "INVALID_ARGUMENT")
    expect(failure(admin.AddExport, pb.AddExportRequest(path="/\0etc")), "INVALID_ARGUMENT")
    expect(failure(admin.SetLogLevel, pb.SetLogLevelRequest(level="loud")), "INVALID_ARGUMENT")
    expect(failure(admin.GetConnection, pb.GetConnectionRequest(id=99)), "FAILED_PRECONDITION")

    for service in ["", "rdmarpc.admin.v1.Admin"]:
        expect(health(address, service), "SERVING")
    admin.Drain(pb.DrainRequest(), timeout=TIMEOUT)
    expect(health(address, ""), "NOT_SERVING")

    last = admin.ListEvents(pb.ListEventsRequest(), timeout=TIMEOUT).events[-1].sequence
    watch = pb.WatchEventsRequest(after=last)
    watchers = [admin.WatchEvents(watch, timeout=TIMEOUT) for _ in range(32)]
    for watcher in watchers:
        expect(len(next(watcher).events), 0)
    expect(failure(lambda *a, **k: next(admin.WatchEvents(*a, **k)), watch), "RESOURCE_EXHAUSTED")
    added = admin.AddListener(pb.AddListenerRequest(url="tcp://127.0.0.1:0"), timeout=TIMEOUT)
    event = next(event for batch in watchers[0] for event in batch.events)
    expect((event.sequence, event.kind, event.subject), (last + 1, "listening", added.url))
    expect(health(address, ""), "SERVING")


def certificates(address):
    ca, key, chain = (pathlib.Path(name).read_bytes()
                      for name in ["ca.pem", "operator.key", "operator.pem"])
    for channel, wanted in [
        (grpc.insecure_channel(address, DIRECT), "UNAVAILABLE"),
        (grpc.secure_channel(address, grpc.ssl_channel_credentials(ca), DIRECT), "UNAVAILABLE"),
        (grpc.secure_channel(address, grpc.ssl_channel_credentials(ca, key, chain), DIRECT), None),
    ]:
        admin = admin_pb2_grpc.AdminStub(channel)
        expect(failure(admin.GetStatus, pb.GetStatusRequest()), wanted)


{"session": session, "certificates": certificates}[sys.argv[1]](*sys.argv[2:])
