"""Notices that interpreters on the workers may no longer import what this one has."""

import os
import sys
import threading
import time
from typing import Any

_FILE_CLOCK_LAG_S = 1.0


def _is_edited(spec: Any, since: float) -> bool:
    try:
        return since <= os.stat(spec.origin).st_mtime
    except (AttributeError, OSError, TypeError):  # it has no file
        return False


class _Watch:
    """On `sys.meta_path`, where it finds nothing, but hears of every import and reload."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=self._renew_lock)
        self._stirred = True
        self._reloaded = False
        self._began = time.time()  # of this epoch
        self._specs: dict[str, Any] = {}
        self._path: list[str] = []
        self._epoch = 0

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self._reloaded |= target is not None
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
        changed, self._reloaded = self._reloaded or self._path != sys.path, False
        self._path = list(sys.path)
        for name, module in sys.modules.copy().items():
            try:  # a lazy module would be loaded by getattr
                spec = object.__getattribute__(module, "__spec__")
            except AttributeError:
                continue
            if name in self._specs:
                changed |= self._specs[name] is not spec
            elif not changed:  # a worker may have imported it before
                changed = _is_edited(spec, self._began - _FILE_CLOCK_LAG_S)
            self._specs[name] = spec
        if changed:
            self._epoch += 1
            self._began = time.time()


epoch = _Watch().epoch
