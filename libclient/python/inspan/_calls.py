"""`submit`: one job carries the calls of any functions, and a thread completes their futures.

A package that has left cannot be called back. So calls are held here, where they can be cancelled,
until the cluster is about to need them.
"""

import contextlib
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures
from concurrent.futures._base import PENDING, RUNNING
from typing import Any

from . import _errors, _job
from ._functions import Functions
from ._future import Future, finish_all
from ._pickling import Pickled, Pickler
from ._session import Session
from ._terms import Terms

# In flight are two calls for each core, and as many as finished in the last one or two periods.
_CALLS_PER_CORE = 2
_PERIOD_S = 0.05
_COUNT_CORES_S = 1.0
_IDLE_S = 1.0

# The function's head, the arguments, and the keywords if there are any.
Package = tuple[Any, ...]


class _Unready(Exception):
    """Its arguments are the futures that a call must wait for."""


class _CallPickler(Pickler):
    def __call__(self, value: Any) -> Pickled:
        self._unready: list[futures.Future[Any]] = []
        pickled = super().__call__(value)
        if unready := self._unready:
            self._unready = []
            raise _Unready(*unready)
        return pickled

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, futures.Future) and not value.done():
            self._unready.append(value)
            return tuple, ()
        return super().reducer_override(value)


class _Pace:
    """How many calls may be in flight. With `scale` all may: the backlog is what brings workers."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._cores, self._cores_at = 1, -math.inf
        self._earlier = self._lately = 0
        self._period_at = 0.0
        self.most = sys.maxsize if session.scales else _CALLS_PER_CORE

    def update(self, finished: int, calls_are_held: bool) -> None:
        if self.most == sys.maxsize:
            return
        now = time.monotonic()
        if (age := now - self._period_at) >= _PERIOD_S:
            self._earlier, self._lately = self._lately if age < 2 * _PERIOD_S else 0, 0
            self._period_at = now
        self._lately += finished
        if calls_are_held and now - self._cores_at >= _COUNT_CORES_S:
            with contextlib.suppress(_errors.ClusterError):  # the job will say so too
                if (cores := self._session.cores(patient=False)) is not None:
                    self._cores, self._cores_at = max(cores, 1), now
        self.most = _CALLS_PER_CORE * self._cores + self._earlier + self._lately


def _fail(future: Future[Any], error: BaseException) -> None:
    if future.start():
        future.set_exception(error)


def _cancel(future: Future[Any]) -> None:
    future.cancel()
    _fail(future, futures.CancelledError())


class Calls:
    """Futures are completed without the lock, since their callbacks may take any other."""

    def __init__(self, session: Session, terms: Terms, epoch: int) -> None:
        self.terms, self.epoch = terms, epoch
        self._session = session
        self._lock = threading.RLock()
        self._functions = Functions()
        self.accepting = True
        self._held: deque[tuple[Future[Any], Package]] = deque()
        self._waiting: set[Future[Any]] = set()  # for other futures
        self._flying: dict[int, Future[Any]] = {}
        self._pace = _Pace(session)
        self._thread = threading.Thread(target=self._run, name="inspan calls", daemon=True)
        work = _job.Work(None, terms.gpu)
        with session.lock:
            self._stream = session.open(self, work, terms, _CallPickler(), epoch, unordered=True)
            self._thread.start()

    def submit(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Future[Any] | None:
        """None if this job takes no more calls."""
        future: Future[Any] = Future()
        try:
            with self._lock:
                if not self.accepting:
                    return None
                head = self._functions.head(function)
                package = (head, args, kwargs) if kwargs else (head, args)
                if self._held:
                    self._held.append((future, package))
                elif len(self._flying) < self._pace.most and self._send(future, package):
                    future._state = PENDING if future.watched else RUNNING  # watched: it waits
                else:
                    self._held.append((future, package))
                    self._stream.wake()
        except Exception as error:
            future.set_exception(error)
        return future

    def _send(self, future: Future[Any], package: Package) -> bool:
        """False if the window is full."""
        try:
            return self._stream.put(package, self._flying, future)
        except _Unready as unready:
            self._defer(future, package, set(unready.args))
            return True

    def _defer(self, future: Future[Any], package: Package, unready: set[Any]) -> None:
        def on_done(done: futures.Future[Any]) -> None:
            with self._lock:
                unready.discard(done)
                if future in self._waiting and (done is future or not unready):
                    self._waiting.remove(future)
                    self._held.append((future, package))
                    self._stream.wake()

        self._waiting.add(future)
        for awaited in (future, *unready):
            awaited.add_done_callback(on_done)

    def _send_held(self) -> bool:
        """Returns whether only the window keeps more from leaving."""
        held, refused, full = self._held, [], False
        with self._lock:
            while held and len(self._flying) < self._pace.most and not full:
                future, package = held.popleft()
                if (unready := _unready_in(package)) and not future.cancelled():
                    self._defer(future, package, unready)
                elif future.start():
                    try:
                        if full := not self._send(future, package):
                            held.appendleft((future, package))
                    except BaseException as error:
                        refused.append((future, error))
        for future, refusal in refused:
            future.set_exception(refusal)
        return full

    def _complete(self, reader: _job.Reader) -> int:
        finished = 0
        for index, outcome in reader.outcomes():
            count = len(outcome) if isinstance(outcome, list) else 1
            with self._lock:
                landed = list(map(self._flying.pop, range(index, index + count)))
            if isinstance(outcome, list):
                finish_all(landed, outcome)
            else:
                landed[0].set_exception(outcome)
            finished += count
        return finished

    def _pump(self) -> BaseException:
        """Returns what the calls that are left fail with."""
        reader = _job.Reader(self._stream)
        while True:
            self._pace.update(self._complete(reader), bool(self._held))
            full = self._send_held()
            with self._lock:
                if not self.accepting and self.is_idle():
                    self._stream.end()
            self._session.check_workers()
            if verdict := self._stream.wait(_job.POLL_S if self._held else _IDLE_S, full):
                return _errors.from_verdict(*verdict)

    def _run(self) -> None:
        try:
            error = self._pump()
        except BaseException as raised:
            error = raised
        with self._lock:
            self.accepting = False
            left = [*self._flying.values(), *self._take_unsent()]
            self._flying.clear()
            self._stream.close()
        try:
            for future in left:
                _fail(future, error)
        finally:
            self._session.release(self)

    def _take_unsent(self) -> list[Future[Any]]:
        unsent = [*(future for future, _ in self._held), *self._waiting]
        self._held.clear()
        self._waiting.clear()
        return unsent

    def is_idle(self) -> bool:
        return not (self._flying or self._held or self._waiting)

    def finish(self) -> None:
        self.accepting = False
        self._stream.wake()

    def cancel(self, running_too: bool) -> None:
        with self._lock:
            unsent = self._take_unsent()
        for future in unsent:
            _cancel(future)
        if running_too:
            self._stream.cancel()

    def join(self) -> None:
        _job.join(self._thread)

    def disown(self) -> None:
        self._lock = threading.RLock()
        self.accepting = False


def _unready_in(package: Package) -> set[Any] | None:
    """The futures among the arguments that are not done. Pickling finds those that lie deeper."""
    unready = None
    for value in package[1] if len(package) == 2 else (*package[1], *package[2].values()):
        if isinstance(value, futures.Future) and not value.done():
            unready = unready or set()
            unready.add(value)
    return unready
