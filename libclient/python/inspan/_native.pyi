"""The C extension. Its waits release the GIL and are short, so that the caller can see signals."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias, final

# Gives the pieces of a pickle, and its out-of-band buffers.
_Pickler: TypeAlias = Callable[[Any], tuple[list[Any], list[Any]]]
# Cause, attempts, host, message, and what the executor added.
_Failure: TypeAlias = tuple[int, int, bytes, bytes, bytes]

version: str

@final
class Connection:
    """It is closed when the last reference to it, and its last stream, has gone."""

    def __new__(cls, directory: bytes, /) -> Connection: ...
    def status(self, seconds: float, /) -> bytes | None:
        """JSON; or None if the answer takes longer, and then the next call goes on waiting."""

@final
class Stream:
    """One job. One thread at a time may write, and one may read."""

    def __new__(
        cls,
        connection: Connection,
        pickler: _Pickler,
        /,
        *,
        program: tuple[bytes, ...],
        environment: tuple[bytes, ...],
        facts: tuple[bytes, ...],
        needs: tuple[tuple[int, float, int, str | None], ...],
        shared: bytes,
        name: str | None,
        total: int,
        window: int,
        retries: int,
        timeout_ms: int,
        limit: int,
        priority: int,
        take_over: bool,
        unordered: bool,
    ) -> Stream: ...
    def put(self, value: object, table: dict[int, Any], note: object, /) -> bool:
        """Writes a package and files `note` under its index, unless the window is full."""

    def fill(self, values: Iterator[object], /) -> bool:
        """Writes packages for a moment, or until the window is full. False at their end."""

    def end(self) -> None: ...
    def take(self) -> bytes | tuple[int, list[Any] | _Failure | Exception] | None:
        """Printed text; or an index with results from there on, a failure, or why its result
        cannot be unpickled."""

    def wait(self, seconds: float, for_room: bool, /) -> tuple[int, str] | None:
        """Waits for something to take. Once all is taken, gives the job's code and message."""

    def wake(self) -> None:
        """Ends the current `wait`, or else the next."""

    def cancel(self) -> None: ...
    def close(self) -> None:
        """Cancels the job unless it is over, and lets go of the connection."""

def encode(value: object, pickler: _Pickler, /) -> bytes: ...
def decode(source: memoryview, borrow: bool, /) -> Any:
    """With `borrow`, large buffers stay in `source`."""

def command() -> str:
    """The `inspan` that was installed with this module."""

def progress(done: int, failed: int, total: int, seconds: float, /) -> str: ...
def serve(hooks: object, /) -> NoReturn: ...
def task() -> tuple[int, int, int, int, int]: ...
