"""The executor: what a worker's interpreter does around the calls, which are made from C."""

import atexit
import contextlib
import functools
import io
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from typing import Any

from . import _job, _native, _pickling
from ._errors import DeviceError
from ._functions import LARGE_FUNCTION_BYTES, is_immutable
from ._terms import current_task

_EXECUTOR_VARIABLE = "INSPAN_EXECUTOR"
_MOST_EXCEPTION_BYTES = 8 << 20
_MOST_TRACEBACK_CHARACTERS = 1 << 16
_MOST_MESSAGE_BYTES = 800

Function = Callable[..., Any]


def _load(head: bytes) -> Any:
    return _native.decode(memoryview(head), False)


_load_small = functools.lru_cache(maxsize=256)(_load)
_load_large = functools.lru_cache(maxsize=1)(_load)


def _call(head: bytes | tuple[Function], args: tuple[Any, ...], kwargs: Any = None) -> Any:
    if isinstance(head, bytes):
        function = _load_small(head) if len(head) < LARGE_FUNCTION_BYTES else _load_large(head)
    else:
        function = head[0]
    return function(*args, **kwargs) if kwargs else function(*args)


def _with_constants(function: Function, constants: tuple[tuple[int, Any], ...]) -> Function:
    def call(*varying: Any) -> Any:
        arguments = list(varying)
        for place, value in constants:
            arguments.insert(place, value)
        return function(*arguments)

    return call if constants else function


def _initialize(initializer: Function, arguments: tuple[Any, ...]) -> None:
    """A function that travels by value has globals of its own. Those that the initializer has set,
    or may have changed in place, go to the later functions of its module."""
    plain: Any = initializer
    while isinstance(plain, functools.partial):
        plain = plain.func
    scope = getattr(plain, "__globals__", {})
    before = dict(scope)
    initializer(*arguments)
    name = scope.get("__name__")
    if name and scope is not getattr(sys.modules.get(name), "__dict__", None):
        _pickling.pinned_globals[name] = {
            key: value
            for key, value in scope.items()
            if key not in before
            or value is not before[key]
            or not (is_immutable(value) or callable(value))
        }


def _trace(exception: BaseException) -> str:
    frames = exception.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(exception), exception, frames)).rstrip()
    half = _MOST_TRACEBACK_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[...]\n{text[-half:]}"


class _Hooks:
    """What native/serve.c calls."""

    def __init__(self) -> None:
        self._initialized = False

    def setup(self, shared: Any) -> tuple[Function, bool, _pickling.Pickler]:
        """The function for each package, whether that is a tuple of arguments, and a pickler."""
        os.environ.pop(_EXECUTOR_VARIABLE, None)  # libinspan has unset it, but not in this copy
        encoded_work, initializer = _job.split_shared(memoryview(shared))
        if initializer and not self._initialized:
            _initialize(*_native.decode(initializer, False))
        self._initialized = True
        work: _job.Work = _native.decode(encoded_work, True)
        gpu = work.gpu if current_task().gpus else None
        pickler = _pickling.ResultPickler()
        if work.function is not None:
            function = _with_constants(work.function if gpu is None else gpu, work.constants)
            return function, work.arguments > 1, pickler
        if gpu is not None:
            return lambda _, args, kwargs=None: _call((gpu,), args, kwargs), True, pickler
        return _call, True, pickler

    def teardown(self) -> None:
        _load_small.cache_clear()
        _load_large.cache_clear()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()

    def leave(self) -> None:
        atexit._run_exitfuncs()
        self.teardown()

    def explain(self, exception: BaseException, in_setup: bool) -> tuple[bytes, bytes, bool]:
        """A message, the exception with its traceback, and whether the device is at fault."""
        trace = _trace(exception)
        summary = "".join(traceback.format_exception_only(exception)).strip()
        message = summary.encode(errors="replace")[:_MOST_MESSAGE_BYTES]
        message = message.decode(errors="ignore").replace("\0", " ").encode()
        if in_setup:
            _job.show(f"{trace}\n")
        try:
            pickled = _native.encode(exception, _pickling.ResultPickler())
        except Exception:
            pickled = b""
        told = trace, pickled if len(pickled) <= _MOST_EXCEPTION_BYTES else b""
        detail = _native.encode(told, lambda value: ([pickle.dumps(value)], []))
        return message, detail, isinstance(exception, DeviceError)


def main() -> None:
    os.environ.pop(_job.SESSION_VARIABLE, None)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _native.serve(_Hooks())
