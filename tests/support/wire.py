"""Just enough of proto/inspan.proto to say things to a broker that libinspan would not.

A message is a dict from field numbers to numbers, text, bytes or other messages.
"""

import socket
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .waiting import DEADLINE_S

PROTOCOL_VERSION = 1

# Fields of a Frame.
ATTACHMENTS = 1
HELLO = 5
BYE = 6
HEARTBEAT = 7
QUERY = 19
ANSWER = 20


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _read_varint(data: Iterator[int]) -> int:
    byte = next(data)
    return byte if byte < 128 else byte & 127 | _read_varint(data) << 7


def encode(message: Mapping[int, Any]) -> bytes:
    def field(number: int, value: Any) -> bytes:
        if isinstance(value, int):
            return _varint(number << 3) + _varint(value)
        data = encode(value) if isinstance(value, dict) else value.encode()
        return _varint(number << 3 | 2) + _varint(len(data)) + data

    return b"".join(field(number, value) for number, value in message.items())


def decode(data: bytes) -> dict[int, Any]:
    """Inner messages are left as bytes."""
    message: dict[int, Any] = {}
    rest = iter(data)
    try:
        while True:
            key, value = _read_varint(rest), _read_varint(rest)
            message[key >> 3] = bytes([next(rest) for _ in range(value)]) if key & 7 else value
    except StopIteration:
        return message


def frame(message: Mapping[int, Any]) -> bytes:
    data = encode(message)
    return struct.pack("<I", len(data)) + data


def hello(protocol: int = PROTOCOL_VERSION, version: str = "test") -> bytes:
    return frame({HELLO: {1: protocol, 2: version}})


def address(directory: Path) -> dict[str, str]:
    lines = (directory / "address").read_text().splitlines()
    return {name: value for name, _, value in (line.partition(" ") for line in lines)}


class Connection:
    """To the Unix socket of a cluster on this host."""

    def __init__(self, directory: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(DEADLINE_S)
        self.socket.connect("\0" + address(directory)["socket"])
        self._input = self.socket.makefile("rb")

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *exception: object) -> None:
        self._input.close()
        self.socket.close()

    def receive(self, kind: int) -> dict[int, Any] | None:
        """The body of the next frame of a kind; None if the broker hangs up first."""
        try:
            while length := self._input.read(4):
                received = decode(self._input.read(*struct.unpack("<I", length)))
                if kind in received:
                    return decode(received[kind])
        except ConnectionResetError:
            pass
        return None


def ask(directory: Path, request: str, store: Path) -> str:
    """Makes a query about a named job. Returns why it failed, or nothing."""
    with Connection(directory) as connection:
        connection.socket.sendall(hello() + frame({QUERY: {1: 1, 2: request, 3: str(store)}}))
        answer = connection.receive(ANSWER)
    assert answer is not None, "the broker hung up"
    return str(answer.get(3, b""), "utf-8")
