"""Pickles a submitted function once, for as long as nothing that it refers to can have changed."""

import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from . import _native
from ._pickling import Pickler

_ATOMS = {type(None), bool, int, float, complex, str, bytes, range}
_MOST_FUNCTIONS = 256
LARGE_FUNCTION_BYTES = 1 << 18  # of which each side keeps only the latest
_MISSING = object()


def is_immutable(value: object) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(is_immutable, value))  # type: ignore[call-overload]
    return type(value) in _ATOMS


def _is_imported(value: Any) -> bool:
    """Whether it is pickled as a name."""
    is_module = isinstance(value, ModuleType)
    name = value.__name__ if is_module else getattr(value, "__module__", None) or "__main__"
    by_value = cloudpickle.list_registry_pickle_by_value()
    if name == "__main__" or any(f"{name}.".startswith(f"{root}.") for root in by_value):
        return False
    module = sys.modules.get(name)
    return value is (module if is_module else getattr(module, value.__name__, None))


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


class _Snapshot:
    """All the bindings that a function's pickle depends on. `pickled` is None if that is not
    enough, because some value can change in place."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._seen: set[int] = set()
        self._items: list[tuple[dict[str, Any], str, object]] = []
        self._attributes: list[tuple[object, str, object]] = []
        self._empty: list[dict[str, Any]] = []
        self.pickled = _native.encode(function, Pickler()) if self._add(function) else None

    def _add(self, value: Any) -> bool:
        if is_immutable(value) or id(value) in self._seen:
            return True
        self._seen.add(id(value))
        if not isinstance(value, FunctionType | BuiltinFunctionType | ModuleType | type):
            return False
        return _is_imported(value) or (isinstance(value, FunctionType) and self._add_parts(value))

    def _add_parts(self, function: FunctionType) -> bool:
        scope, keywords = function.__globals__, function.__kwdefaults__ or {}
        items = [(scope, name, scope.get(name, _MISSING)) for name in _names_in(function.__code__)]
        items += [(keywords, name, value) for name, value in keywords.items()]
        cells: tuple[CellType, ...] = function.__closure__ or ()
        try:
            attributes = [(cell, "cell_contents", cell.cell_contents) for cell in cells]
        except ValueError:
            return False
        own = ("__code__", "__defaults__", "__kwdefaults__")
        self._items += items
        self._attributes += [*attributes, *((function, n, getattr(function, n)) for n in own)]
        self._empty.append(vars(function))
        values = [value for _, _, value in (*items, *attributes) if value is not _MISSING]
        return not vars(function) and all(map(self._add, [*values, *(function.__defaults__ or ())]))

    def holds(self) -> bool:
        for scope, name, value in self._items:
            if scope.get(name, _MISSING) is not value:
                return False
        try:
            for owner, name, value in self._attributes:
                if getattr(owner, name) is not value:
                    return False
        except ValueError:  # a cell was emptied
            return False
        return not any(self._empty)


class Functions:
    def __init__(self) -> None:
        self._snapshots: dict[Callable[..., Any] | None, _Snapshot] = {}
        self._large: Callable[..., Any] | None = None

    def head(self, function: Callable[..., Any]) -> bytes | tuple[Callable[..., Any]]:
        """Its pickle; or itself in a tuple, if it must be pickled afresh with its arguments."""
        if type(function) not in (FunctionType, BuiltinFunctionType, type):
            return (function,)
        snapshot = self._snapshots.get(function)
        if snapshot is None or not snapshot.holds():
            snapshot = _Snapshot(function)
            if snapshot.pickled is None:
                return (function,)
            if len(self._snapshots) == _MOST_FUNCTIONS:
                self._snapshots.clear()
            if len(snapshot.pickled) >= LARGE_FUNCTION_BYTES:
                self._snapshots.pop(self._large, None)
                self._large = function
            self._snapshots[function] = snapshot
        return snapshot.pickled or (function,)
