"""Who gets into a real broker, from its own host and from others, and who does not."""

import os
import random
import shutil
import struct

import pytest

from support import wire
from support.cluster import machine
from support.named import EDENIED, Named
from support.waiting import wait_until

MIB = 1 << 20
NOBODY = 65534

# Sends its input to HOST PORT or to an abstract socket, and prints what comes until the end.
CALLER = """
import socket, sys
if len(sys.argv) == 3:
    peer = socket.create_connection(sys.argv[1:])
else:
    peer = socket.socket(socket.AF_UNIX)
    peer.connect("\\0" + sys.argv[1])
try:
    peer.sendall(sys.stdin.buffer.read())
    while data := peer.recv(4096):
        sys.stdout.buffer.write(data)
except ConnectionError:
    pass
"""

STATUS = wire.hello() + wire.frame({wire.QUERY: {1: 1, 2: "status"}})


@pytest.fixture
def listening(bed, cluster):
    return cluster(options=["--listen"], env=machine(cores=4))


def bystander(stream, up, **spawn):
    """Starts a job, and returns what checks that it has not been disturbed."""
    client = stream.spawn("work,log=ran", "work,index=50,await=gate", count=100, **spawn)
    broker = up.wait_for(lambda status: any(job["done"] for job in status["jobs"]), "work")[
        "broker"
    ]

    def check():
        stream.release("gate")
        client.wait()
        assert len(stream.logged("ran")) == 100
        assert up.status()["broker"]["pid"] == broker["pid"]

    return check


@pytest.mark.parametrize("name", [False, "job"])
@pytest.mark.parametrize("count, size", [(100_000, 16), (40, MIB), (2, 40 * MIB)])
def test_a_client_on_another_host(stream, bed, listening, name, count, size):
    sizes = {"size": size, "result_size": size, "shared_size": size}
    assert stream.run(count=count, **sizes, name=name, host="h2")["processed"] == count
    assert min(bed.bytes_sent("h2"), bed.bytes_received("h2")) > count * size


def test_a_client_whose_link_is_cut_carries_on(stream, bed, cluster):
    up = cluster(options=["--listen", "--silence", "3s"], env=machine(cores=4))
    rules = ["work,log=ran,await=gate"]
    clients = [stream.spawn(*rules, count=2, name=name, host="h2") for name in (False, "job")]
    stream.wait_for_log("ran", 4)
    bed.cut("h2")
    stream.release("gate")

    def dialling():
        return len(bed.run("h2", ["ss", "-Htn", "state", "syn-sent"]).splitlines()) >= 2

    wait_until(dialling, "both clients to give up their links")
    bed.heal("h2")
    for client in clients:
        assert client.wait().json()["processed"] == 2
    up.wait_for(lambda status: status["broker"]["clients"] == 0, "the old links to go")


@pytest.mark.parametrize("entry", ["", "10.77.0.99 h1", "127.0.0.1 h1"])
def test_the_brokers_name_need_not_resolve(sandbox, bed, listening, entry):
    (bed.folder / "hosts").write_text(f"127.0.0.1 localhost\n{entry}\n")
    address = listening.dir / "address"
    unreachable = "ip 10.77.0.99\nip 10.78.0.1\nip 10.77.0.3\n"
    address.write_text(unreachable + address.read_text())
    assert Named(sandbox).run(count=10, host="h2")["processed"] == 10


@pytest.mark.parametrize("key", [bytes(32), None], ids=["wrong", "none"])
def test_a_client_without_the_key_gets_nothing(sandbox, stream, listening, key):
    undisturbed = bystander(stream, listening, host="h3")
    copy = sandbox.root / "copy"
    copy.mkdir(mode=0o700)
    for path in [listening.dir / "address", *listening.dir.glob("broker.claim.*")]:
        shutil.copy(path, copy)
    if key:
        (copy / "key").touch(mode=0o600)
        (copy / "key").write_bytes(key)
    summary = Named(sandbox).run(dir=copy, host="h2", status=None)
    assert summary["code"] == EDENIED and "key" in summary["message"]
    assert len(listening.status()["jobs"]) == 1
    undisturbed()


def test_garbage_plain_frames_and_silence_on_the_port_are_hung_up_on(sandbox, stream, listening):
    undisturbed = bystander(stream, listening, host="h3")
    chance = random.Random(1)
    inputs = [b"", b"\x16\x03\x01", STATUS, *(chance.randbytes(10**power) for power in range(7))]
    words = ["python3", "-uc", CALLER, "h1", wire.address(listening.dir)["port"]]
    for caller in [sandbox.spawn(*words, input=data, host="h2") for data in inputs]:
        alert = b"\x15"
        assert caller.wait().stdout_bytes[:1] in (b"", alert) and len(caller.stdout_bytes) <= 7
    undisturbed()


@pytest.mark.skipif(os.geteuid() != 0, reason="another user needs root")
def test_another_local_user_gets_nothing(sandbox, stream, cluster):
    up = cluster(env=machine(cores=4))
    undisturbed = bystander(stream, up)
    words = ["python3", "-uc", CALLER, wire.address(up.dir)["socket"]]
    assert sandbox.run(*words, input=STATUS, user=NOBODY, cwd="/").stdout_bytes == b""
    sandbox.spawn(*words, input=STATUS).wait_for_output('"workers"')
    undisturbed()


def test_another_protocol_version_is_told_so(cluster):
    with wire.Connection(cluster().dir) as connection:
        connection.socket.sendall(wire.hello(protocol=999, version="9.9.9"))
        message = connection.receive(wire.BYE)[2].decode()
    assert "inspan 9.9.9 (protocol 999)" in message and "use the same version" in message


def test_frames_that_are_too_large_or_malformed_end_their_link_alone(stream, cluster):
    up = cluster(env=machine(cores=4))
    undisturbed = bystander(stream, up)
    hello = wire.hello()
    for data, complaint in [
        (hello + struct.pack("<I", 16 * MIB + 1), "a message of 16777217 bytes, and the limit"),
        (hello + wire.frame({wire.ATTACHMENTS: {1: 1 << 40}}), f"{1 << 40} bytes of data, and"),
        (hello + struct.pack("<I", 3) + b"\xff\xff\xff", "a malformed frame"),
        (hello + hello, "an unexpected or malformed hello"),
        (wire.frame({wire.QUERY: {1: 1, 2: "down"}}), "an unexpected or malformed query"),
    ]:
        with wire.Connection(up.dir) as connection:
            connection.socket.sendall(data)
            assert connection.receive(wire.ANSWER) is None
        wait_until(lambda complaint=complaint: complaint in up.log(), complaint)
    undisturbed()
