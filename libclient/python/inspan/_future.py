"""A future that costs no lock of its own until somebody has to wait for it."""

import os
import threading
from concurrent import futures
from concurrent.futures._base import FINISHED, PENDING, RUNNING
from typing import Any, TypeVar

T = TypeVar("T")

# Held to give a future its condition, and to change the state of one that has none.
guard = threading.RLock()
os.register_at_fork(after_in_child=guard._at_fork_reinit)  # type: ignore[attr-defined]


class Future(futures.Future[T]):
    _state = PENDING
    _result = None
    _exception = None
    watched = False

    def __init__(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        """Every method of the base, and `wait` and `as_completed`, start with `_condition`."""
        if name not in ("_condition", "_waiters", "_done_callbacks"):
            raise AttributeError(f"'Future' object has no attribute '{name}'")
        with guard:
            if not self.watched:
                vars(self).update(_waiters=[], _done_callbacks=[], _condition=threading.Condition())
                self.watched = True
        return vars(self)[name]

    def result(self, timeout: float | None = None) -> T:
        if self._state is FINISHED and self._exception is None:
            return self._result  # type: ignore[return-value]
        return super().result(timeout)

    def _invoke_callbacks(self) -> None:
        """Kept, they would hold the calls before and after this one, and all their results."""
        super()._invoke_callbacks()  # type: ignore[misc]
        self._done_callbacks.clear()

    def start(self) -> bool:
        """`set_running_or_notify_cancel`, for a future that may have been started before."""
        with guard:
            if not self.watched:
                self._state = RUNNING
        return self._state is RUNNING or self.set_running_or_notify_cancel()


def finish_all(running: list[Future[Any]], results: list[Any]) -> None:
    watched = []
    with guard:
        for future, result in zip(running, results, strict=True):
            if future.watched:
                watched.append((future, result))
            else:
                future._result = result
                future._state = FINISHED
    for future, result in watched:
        future.set_result(result)
