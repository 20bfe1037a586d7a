"""An executor's connection, its open jobs, and the `inspan scale` that it may have started."""

import atexit
import json
import os
import sys
import threading
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from . import _job, _native
from ._pickling import Pickler
from ._scaler import Scaler
from ._terms import Scale, Terms

if TYPE_CHECKING:
    from ._native import _Pickler

Initializer = tuple[Callable[..., object], tuple[Any, ...]]


class Job(Protocol):
    def finish(self) -> None:
        """There will be no more calls."""

    def cancel(self, running_too: bool) -> None: ...

    def join(self) -> None:
        """Waits until all has run that does not depend on being read."""

    def disown(self) -> None:
        """In the child of a fork, which must not touch the stream."""


class Session:
    def __init__(
        self, directory: str, limit: int, initializer: Initializer | None, scale: Scale | None
    ) -> None:
        self.limit = limit
        self.initializer = initializer
        self.closed = False
        self.lock = threading.RLock()
        self._pickled_initializer = _native.encode(initializer, Pickler()) if initializer else b""
        self._id = uuid.uuid4().hex
        self._jobs: set[Job] = set()
        self._scaler = Scaler(scale, directory) if scale else None
        self._connection: _native.Connection | None = _native.Connection(os.fsencode(directory))
        _sessions.add(self)

    @property
    def scales(self) -> bool:
        return self._scaler is not None

    def jobs(self) -> list[Job]:
        with self.lock:
            return list(self._jobs)

    def check_open(self) -> None:
        if self.closed:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def check_workers(self) -> None:
        """Raises if no worker will ever come."""
        if self._scaler:
            self._scaler.check()

    def open(
        self,
        job: Job,
        work: _job.Work,
        terms: Terms,
        pickler: "_Pickler",
        epoch: int,
        *,
        name: str | None = None,
        facts: Sequence[str] = (),
        total: int = 0,
        window: int = 0,
        take_over: bool = False,
        unordered: bool = False,
    ) -> _native.Stream:
        """The job counts as open until `release`."""
        # A named map's classes have ids of their own, which no interpreter may have seen.
        interpreters = f"{self._id}-{uuid.uuid4().hex if name else epoch}"
        shared = _job.pack_shared(work, self._pickled_initializer)
        with self.lock:
            self.check_open()
            assert self._connection
            stream = _native.Stream(
                self._connection,
                pickler,
                program=_job.program(),
                environment=_job.environment(interpreters),
                facts=tuple(fact.encode() for fact in facts),
                needs=tuple((n.cores, n.gpus, n.memory, n.within) for n in terms.alternatives),
                shared=shared,
                name=name,
                total=total,
                window=window,
                retries=terms.retries,
                timeout_ms=terms.timeout_ms,
                limit=self.limit,
                priority=terms.priority,
                take_over=take_over,
                unordered=unordered,
            )
            self._jobs.add(job)
        return stream

    def release(self, job: Job | None = None) -> None:
        with self.lock:
            self._jobs.discard(job)
            if not self.closed or self._jobs:
                return
            scaler, self._scaler = self._scaler, None
        self._connection = None  # first, or the scaler leaves its broker up for us
        if scaler:
            scaler.stop()

    def cores(self, patient: bool = True) -> int | None:
        """Of all workers. Unless `patient`, None if the broker does not answer at once."""
        while connection := self._connection:
            if status := connection.status(_job.POLL_S):
                cores = int(json.loads(status)["totals"]["cores"])
                return min(cores, self.limit or cores)
            if not patient:
                break
        return None

    def shutdown(self, wait: bool = False, cancel: bool = False, abort: bool = False) -> None:
        with self.lock:
            self.closed = True
            jobs = list(self._jobs)
        try:
            for job in jobs:
                if cancel or abort:
                    job.cancel(running_too=abort)
                job.finish()
            for job in jobs if wait else ():
                job.join()
        except KeyboardInterrupt:
            self.shutdown(abort=True)
            raise
        finally:
            self.release()

    def disown(self) -> None:
        """In the child of a fork."""
        self.lock = threading.RLock()
        self.closed = True
        for job in self._jobs:
            job.disown()
        self._jobs = set()
        self._scaler = None


_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()


@atexit.register
def _at_exit() -> None:
    """Calls that were submitted are waited for, unless Ctrl-C is what ends the program."""
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for session in list(_sessions):
        session.shutdown(wait=True, abort=interrupted)


def _after_fork() -> None:
    for session in _sessions:
        session.disown()
    _sessions.clear()


os.register_at_fork(after_in_child=_after_fork)
