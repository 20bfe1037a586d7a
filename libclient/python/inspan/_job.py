"""What a job of Python calls is made of, on both sides."""

import codecs
import contextlib
import os
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from . import _errors, _native
from ._pickling import Pickler

# No wait in C is longer, since Python sees Ctrl-C only between them.
POLL_S = 0.1

PATH_VARIABLE = "INSPAN_PYTHON_PATH"
# Workers reuse an interpreter only for jobs with the same environment, so this keeps them apart.
SESSION_VARIABLE = "INSPAN_PYTHON_SESSION"

# Not -m, which could not find a package that only the caller's sys.path leads to.
_BOOT = (
    f"import os, sys; sys.path[:] = os.environ.pop('{PATH_VARIABLE}').split(os.pathsep); "
    "from inspan._serve import main; main()"
)
_HEADER = struct.Struct("<Q56x")  # what follows it stays aligned


class Work(NamedTuple):
    """Without `function`, each package names its own. `constants` are arguments by position."""

    function: Callable[..., Any] | None
    gpu: Callable[..., Any] | None
    arguments: int = 0
    constants: tuple[tuple[int, Any], ...] = ()


def pack_shared(work: Work, initializer: bytes) -> bytes:
    encoded = _native.encode(work, Pickler())
    return b"".join([_HEADER.pack(len(encoded)), encoded, initializer])


def split_shared(shared: memoryview) -> tuple[memoryview, memoryview]:
    """The work and the initializer, still encoded."""
    end = _HEADER.size + _HEADER.unpack_from(shared)[0]
    return shared[_HEADER.size : end], shared[end:]


def program() -> tuple[bytes, ...]:
    flags = ["-" + "O" * sys.flags.optimize] if sys.flags.optimize else []
    flags += ["-B"] if sys.flags.dont_write_bytecode else []
    return tuple(map(os.fsencode, [sys.executable, *flags, "-c", _BOOT]))


def environment(session: str) -> tuple[bytes, ...]:
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path if isinstance(entry, str))
    variables = {**os.environ, PATH_VARIABLE: path, SESSION_VARIABLE: session}
    return tuple(os.fsencode(f"{name}={value}") for name, value in variables.items())


def show(text: str) -> None:
    """A standard error that is closed or missing must not end a job."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(text)
        sys.stderr.flush()


def join(thread: threading.Thread) -> None:
    """A future's callback may be what shuts the executor down."""
    if thread is not threading.current_thread():
        thread.join()


class Reader:
    """Takes what has come on a stream, and shows what the workers printed."""

    def __init__(self, stream: _native.Stream) -> None:
        self._stream = stream
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def outcomes(self) -> Iterator[tuple[int, list[Any] | BaseException]]:
        """An index, with the results from there on or with that call's exception."""
        while (taken := self._stream.take()) is not None:
            if isinstance(taken, bytes):
                show(self._decode(taken))
            else:
                index, outcome = taken
                yield (
                    index,
                    _errors.from_failure(outcome) if isinstance(outcome, tuple) else outcome,
                )
