"""What a build offers. Each kind yields lines that no compatible change takes away or alters."""
import json
import os
import re
import shutil
import socket
import struct
import urllib.request

from google.protobuf import descriptor_pb2

from build import FIXTURES, SOURCE, TIMEOUT, NotComparable


def symbols(build):
    """The C functions. C++ is promised as source, which library.cc.txt guards."""
    library = build.folder / "librdmarpc.so"
    for line in build.run("nm", "--dynamic", "--defined-only", library).splitlines():
        name = line.split()[-1].split("@")[0]
        if name.startswith("rdmarpc_"):
            yield name


def layouts(build):
    """The C header's structures. They carry no size, so a new member breaks old programs."""
    if struct.calcsize("P") != 8:
        raise NotComparable("the recorded layouts are for 64 bits")
    header = re.sub(r"/\*.*?\*/", "", (SOURCE / "include/rdmarpc/tirpc.h").read_text(), flags=re.S)
    prints = []
    for name, body in re.findall(r"^(struct \w+[^_\W]) \{(.*?)\};", header, re.M | re.S):
        prints.append(f'printf("{name}: %zu bytes\\n", sizeof({name}));')
        prints += [f'printf("{name}: {member} at %zu\\n", offsetof({name}, {member.split()[-1]}));'
                   for member in re.findall(r"\s*([^;]+);", body)]
    (build.work / "layouts.c").write_text(
        f'#include <rdmarpc/tirpc.h>\n#include <stdio.h>\nint main(void) {{ {"".join(prints)} }}')
    build.run("cc", f"-I{SOURCE}/include", *build.run("pkg-config", "--cflags", "libtirpc").split(),
              "layouts.c", "-o", "layouts")
    return build.run("./layouts").splitlines()


def command_facts(build, words):
    text = build.run(*words, "--help")
    name = " ".join(words)
    # How many operands it needs is a promise. What --help calls them is not.
    operands = re.search(r"^Usage: .*\[OPTIONS\]([^[\n]*)", text, re.M)[1].rstrip()
    operands = re.sub(r"[\w/]+", "_", operands)
    yield from {name + operands, name + operands.replace("...", "")}

    options, _, subcommands = text.partition("\nSubcommands:\n")
    for flags, values in re.findall(r"^  (-\S+)((?: [A-Z:]+\b| \S+\|\S+)*)", options, re.M):
        for flag in flags.split(","):
            choices = values.strip().split("|") if "|" in values else [re.sub(r"\S+", "_", values)]
            yield from (f"{name} {flag} {choice.strip()}".strip() for choice in choices)
    for subcommand in re.findall(r"^  (\S+)", subcommands, re.M):
        yield from command_facts(build, [*words, subcommand])


def commands(build):
    for command in ("rdmarpc", "rdmarpcctl"):
        yield from command_facts(build, [command])
    for fact in command_facts(build, ["rdmarpcd"]):
        yield fact
        # --help shows only one form of a switch.
        if switch := re.fullmatch(r"rdmarpcd --(no-)?(\S+)", fact):
            other = ("--" if switch[1] else "--no-") + switch[2]
            if "unknown option" not in build.attempt("rdmarpcd", "--check", other).stderr:
                yield f"rdmarpcd {other}"
    refusal = build.attempt("rdmarpcd", "--check", "--export-with", ".", "unknown").stderr
    for option in refusal.partition("commas: ")[2].split():
        yield f"rdmarpcd --export-with _ {option}"


def configuration(build):
    """What a daemon makes of a file that sets every key."""
    if os.geteuid() != 0:
        raise NotComparable("the file has options that need root")
    shutil.copy(FIXTURES / "rdmarpcd.toml", build.work)
    for folder in ("data", "archive", "scratch", "exports.d"):
        (build.work / folder).mkdir()
    build.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
              "-noenc", "-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1",
              "-keyout", "admin.key", "-out", "admin.pem")
    # The file's own CPU may not be one of ours.
    cpu = str(min(os.sched_getaffinity(0)))
    with build.daemon("--config", "rdmarpcd.toml", "--cpus", cpu) as addresses:
        shown = build.run("rdmarpcctl", "--json", "config", "--admin", addresses["admin"],
                          "--admin-cert", "admin.pem", "--admin-key", "admin.key",
                          "--admin-ca", "admin.pem")
    for setting in json.loads(shown)["settings"]:
        key = setting["key"]
        if setting["origin"] == "default":
            raise RuntimeError(f"the key '{key}' is new: set it in {FIXTURES}/rdmarpcd.toml")
        yield key if key == "cpus" else f"{key} = {setting['value']}"
        if setting["live"]:
            yield f"{key} is live"


def type_facts(scope, messages, enums):
    field_type = descriptor_pb2.FieldDescriptorProto.Type
    for enum in enums:
        for value in enum.value:
            yield f"enum {scope}.{enum.name}: {value.name} = {value.number}"
    for message in messages:
        name = f"{scope}.{message.name}"
        yield f"message {name}"
        for field in message.field:
            label = "repeated " if field.label == field.LABEL_REPEATED else ""
            if field.proto3_optional:
                label = "optional "
            elif field.HasField("oneof_index"):
                label = f"oneof {message.oneof_decl[field.oneof_index].name} "
            kind = field.type_name[1:] or field_type.Name(field.type)[len("TYPE_"):].lower()
            yield f"message {name}: {label}{kind} {field.name} = {field.number}"
        yield from type_facts(name, message.nested_type, message.enum_type)


def proto(build):
    build.run("protoc", f"--proto_path={SOURCE}/mgmt", "--descriptor_set_out=set", "admin.proto")
    [file] = descriptor_pb2.FileDescriptorSet.FromString((build.work / "set").read_bytes()).file
    yield from type_facts(file.package, file.message_type, file.enum_type)
    for service in file.service:
        for method in service.method:
            takes = "stream " * method.client_streaming + method.input_type[1:]
            gives = "stream " * method.server_streaming + method.output_type[1:]
            yield f"rpc {file.package}.{service.name}.{method.name}({takes}) returns ({gives})"


def metrics(build):
    """With their types and the names of their labels."""
    # Some appear only with an upstream, and some only after a call.
    with socket.socket() as upstream:
        upstream.bind(("127.0.0.1", 0))
        forward = f"tcp://127.0.0.1:{upstream.getsockname()[1]}"
        with build.plain_daemon("--metrics", "127.0.0.1:0", "--route", "536890198", forward,
                                "--export-with", "/ram", "backend=memory,size=1M") as addresses:
            build.run("rdmarpc", "ping", "--count", "2", addresses["listening"])
            port = addresses["listening"].rpartition(":")[2]
            build.run("rdmarpc", "doctor", "--mount-port", port, addresses["listening"] + "/ram")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            text = direct.open(addresses["metrics"], timeout=TIMEOUT).read().decode()
    for name, kind in re.findall(r"^# TYPE (rdmarpc_\S+) (\S+)", text, re.M):
        series = name + "_count" * (kind == "histogram")
        for labels in re.findall(rf"^{series}(\{{.*\}})? ", text, re.M):
            yield " ".join([name, kind, *sorted(re.findall(r'(\w+)="[^"]*"', labels))])
