"""The package's exceptions, and what libinspan's codes and failures become."""

from concurrent.futures import BrokenExecutor, CancelledError
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    from ._native import _Failure

EFAILED = -1
ENOCLUSTER = -3
ECANCELLED = -5
ECHANGED = -15

_CAUSE_ERROR = 1
_CAUSE_TIMEOUT = 4


class Error(Exception):
    """The base of inspan's exceptions."""


class ClusterError(Error, BrokenExecutor):
    """A whole job cannot run or go on. `code` is one of <inspan/error.h>."""

    code = 0


class ChangedError(ClusterError):
    """A named map is not the one that was stored under that name."""


class CallError(Error):
    """One call failed, and has no exception of its own that could be brought back."""


class CrashError(CallError):
    """The interpreter died during the call."""


class CallTimeoutError(CallError, TimeoutError):
    """The call ran past its `call_timeout`, and was ended."""


class DeviceError(Error):
    """Raise it on a GPU lane to retire the device. The call runs elsewhere, and spends no retry."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that a call raised."""


def from_code(code: int, message: str) -> ClusterError:
    error = (ChangedError if code == ECHANGED else ClusterError)(message)
    error.code = code
    return error


def from_verdict(code: int, message: str) -> Exception:
    """For the calls that a job's end leaves without an outcome."""
    return CancelledError(message) if code == ECANCELLED else from_code(code, message)


def from_failure(failure: "_Failure") -> BaseException:
    cause, attempts, raw_host, raw_message, detail = failure
    host, message = (text.decode(errors="replace") for text in (raw_host, raw_message))
    where = f"on {host}" + (f", after {attempts} attempts" if attempts > 1 else "")
    if not detail:
        kinds = {_CAUSE_ERROR: CallError, _CAUSE_TIMEOUT: CallTimeoutError}
        return kinds.get(cause, CrashError)(f"the call failed {where}: {message}")
    traceback, pickled = _native.decode(memoryview(detail), False)
    exception: BaseException
    try:
        exception = _native.decode(memoryview(pickled), False)
    except Exception:
        exception = CallError(f"the call raised an exception that cannot be sent back: {message}")
    # Its own __setattr__ may refuse, as a frozen dataclass's does.
    BaseException.__setattr__(exception, "__cause__", RemoteTraceback(f"{where}\n{traceback}"))
    return exception
