"""cloudpickle, with out-of-band buffers, futures as values, and what a pool of processes would
give by sharing `__main__`: a class stays one class, and an initializer's globals stay set."""

import copyreg
import marshal
import pickle
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, NoReturn

import cloudpickle

PROTOCOL = 5
_LARGE_BYTES = 1 << 14

# cloudpickle's tables of the classes that travel by value.
CLASS_IDS: Any = cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS
CLASSES: Any = cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID

# On a worker: the classes that the client has; and for each module that travels by value, the
# globals that are the initializer's.
_received_classes: "weakref.WeakSet[type]" = weakref.WeakSet()
pinned_globals: dict[str, dict[str, Any]] = {}

Pickled = tuple[list[Any], list[Any]]


def _same(value: Any) -> Any:
    return value


def throw(error: BaseException) -> NoReturn:
    raise error


def _known_class(class_id: str) -> Any:
    return CLASSES[class_id]


def _set_state(made: Any, told: tuple[Callable[[Any, Any], None], Any]) -> None:
    set_state, state = told
    set_state(made, state)
    if isinstance(made, type):
        _received_classes.add(made)
    elif pinned_globals:
        made.__globals__.update(pinned_globals.get(made.__globals__.get("__name__"), ()))


def for_worker(value: Any, reduced: Any) -> Any:
    """Amends cloudpickle's reduction of a function or class that travels by value."""
    if isinstance(value, FunctionType | type) and isinstance(reduced, tuple) and len(reduced) == 6:
        make, arguments, state, _, _, set_state = reduced
        return make, arguments, (set_state, state), None, None, _set_state
    return reduced


def resolved(future: Future[Any]) -> Any:
    """The reduction of a future to its result. Raised here, its SystemExit would end the caller."""
    if not isinstance(error := future.exception(), Exception | None):
        return throw, (error,)
    return _same, (future.result(),)


class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    """The client's; for one thread at a time. It waits for the futures that it meets."""

    def __init__(self) -> None:
        self._pieces: list[Any] = []
        self._buffers: list[pickle.PickleBuffer] = []
        self._start()

    def _start(self) -> None:
        sink = SimpleNamespace(write=self._pieces.append)
        super().__init__(sink, PROTOCOL, self._buffers.append)

    def __call__(self, value: Any) -> Pickled:
        pieces, buffers = self._pieces, self._buffers
        try:
            self.dump(value)
            return pieces[:], buffers[:]
        finally:
            # Clearing the memo takes as long as the largest pickle that it has ever held.
            if len(pieces) == 1 and len(pieces[0]) < _LARGE_BYTES:
                self.clear_memo()
                self.globals_ref.clear()
            else:
                self._start()
            pieces.clear()
            buffers.clear()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Future):
            return resolved(value)
        if isinstance(value, CodeType):  # cloudpickle 3.1.3 drops the file name, for tracebacks too
            return marshal.loads, (marshal.dumps(value),)
        return for_worker(value, super().reducer_override(value))


class ResultPickler(Pickler):
    """A worker's. Sent back by value, a class would overwrite the methods of the client's."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value in _received_classes and value in CLASS_IDS:
            return _known_class, (CLASS_IDS[value],)
        if isinstance(value, BaseException):
            return _reduce_exception(value)
        return cloudpickle.CloudPickler.reducer_override(self, value)


def _native_base(kind: type[BaseException]) -> Any:
    return next(base for base in kind.__mro__ if base.__module__ == "builtins")


def _rebuild_exception(kind: type[BaseException], arguments: tuple[Any, ...]) -> Any:
    native = _native_base(kind)
    exception = native.__new__(kind, *arguments)
    native.__init__(exception, *arguments)
    return exception


def _reduce_exception(exception: BaseException) -> Any:
    """By default `__init__` is called with `args`, which is wrong for most that have their own."""
    kind = type(exception)
    by_default = kind.__reduce__ is _native_base(kind).__reduce__
    by_default &= kind.__reduce_ex__ is object.__reduce_ex__
    if not (by_default and isinstance(kind.__init__, FunctionType)):
        return NotImplemented
    _, arguments, *rest = _native_base(kind).__reduce__(exception)
    try:
        _rebuild_exception(kind, arguments)
    except TypeError:  # they are not the base's
        return NotImplemented
    slots = copyreg._slotnames(kind)  # type: ignore[attr-defined]
    state = {name: getattr(exception, name) for name in slots if hasattr(exception, name)}
    return _rebuild_exception, (kind, arguments), dict(*rest, **state)
