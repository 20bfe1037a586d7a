"""Notices that interpreters on the workers may no longer import what this one has."""

import sys
import threading
from typing import Any


class _Watch:
    """On `sys.meta_path`, where it finds nothing, but hears of every import and reload."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stirred = True
        self._specs: dict[str, Any] = {}
        self._path: list[str] = []
        self._epoch = 0

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self._stirred = True

    def epoch(self, thorough: bool = False) -> int:
        """A number that grows when a module has been loaded again, or `sys.path` has changed."""
        if thorough or self._stirred or self._path != sys.path:
            with self._lock:
                self._look()
        return self._epoch

    def _look(self) -> None:
        if not sys.meta_path or sys.meta_path[0] is not self:
            sys.meta_path[:] = [self, *(finder for finder in sys.meta_path if finder is not self)]
        self._stirred = False
        changed = self._path != sys.path
        self._path = list(sys.path)
        for name, module in sys.modules.copy().items():
            try:  # a lazy module would be loaded by getattr
                spec = object.__getattribute__(module, "__spec__")
            except AttributeError:
                continue
            changed |= self._specs.setdefault(name, spec) is not spec
            self._specs[name] = spec
        self._epoch += changed


epoch = _Watch().epoch
