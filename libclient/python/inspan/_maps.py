"""`map` and `imap`: a job each, with the function as its shared data and a package for each call.

One thread steps a map: the one that reads its results, or a feeder that runs ahead of it.
"""

import itertools
import operator
import queue
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _errors, _job, _modules, _native
from ._pickling import Pickled, Pickler, throw
from ._session import Session
from ._terms import Terms

if TYPE_CHECKING:
    from ._native import _Pickler

# A feeder pauses when this many results are unread, unless somebody waits for its end.
_MOST_UNREAD = 1 << 20
_REDRAW_S = 0.1


@dataclass(frozen=True)
class Manner:
    eager: bool  # every call runs, even if no result is read
    timeout: float | None
    name: str | None
    progress: bool
    return_exceptions: bool
    take_over: bool
    ordered: bool = True
    window: int = 0


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


# Results, a call's exception, the end, or nothing for a while.
_Step = list[Any] | BaseException | _End | None


class _Refusal:
    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> Any:
        return throw, (self._error,)


class _ArgumentPickler(Pickler):
    """Arguments that cannot be pickled become a package that fails with the reason, in its turn."""

    def __call__(self, value: Any) -> Pickled:
        try:
            return super().__call__(value)
        except Exception as error:
            return super().__call__(_Refusal(error))


class _Bar:
    """On sys.stderr, which is what a notebook shows."""

    def __init__(self, total: int) -> None:
        self.done = self.failed = self._width = 0
        self._total = total
        self._began = self._drawn = time.monotonic()

    def draw(self, last: bool = False) -> None:
        now = time.monotonic()
        if last or now - self._drawn >= _REDRAW_S:
            line = _native.progress(self.done, self.failed, self._total, now - self._began)
            _job.show("\r" + line.ljust(self._width) + "\n" * last)
            self._drawn, self._width = now, len(line)


def _split(iterables: Sequence[Iterable[Any]]) -> tuple[list[Iterable[Any]], list[tuple[int, Any]]]:
    """The iterables that vary; and the places and values of those that repeat one for ever."""
    constants = [
        (place, next(iterable))
        for place, iterable in enumerate(iterables)
        if type(iterable) is itertools.repeat and operator.length_hint(iterable, -1) < 0
    ]
    places = {place for place, _ in constants}
    varying = [iterable for place, iterable in enumerate(iterables) if place not in places]
    return (varying, constants) if varying else (list(iterables) or [()], [])


def _length(iterable: Iterable[Any]) -> int | None:
    try:
        return len(iterable) if isinstance(iterable, Sized) else None
    except (OverflowError, TypeError):  # a vast range; a loader that cannot tell
        return None


def _packages(iterables: Sequence[Iterable[Any]]) -> Iterator[Any]:
    return iter(iterables[0]) if len(iterables) == 1 else zip(*iterables, strict=False)


def _collect(iterables: Sequence[Any], total: int) -> tuple[Iterator[Any], int]:
    """Packages that another thread can go through later, whatever becomes of the originals; and
    their number. Other kinds may give more than their length, as a data frame does."""
    if all(type(iterable) in (range, tuple, list) for iterable in iterables):
        return _packages([iterable[:total] for iterable in iterables]), total
    packages = list(_packages(iterables))
    return iter(packages), len(packages)


def _identify(session: Session, work: _job.Work) -> tuple[list[str], "_Pickler"]:
    """The facts that make a named map the same map, and a pickler for its arguments."""
    from . import _canonical

    identities = _canonical.Identities()
    parts = {
        "function": work.function,
        "gpu function": work.gpu,
        "constant arguments": (work.arguments, work.constants),
        "initializer": session.initializer,
    }
    facts = [f"{what}={_canonical.digest(part, identities)}" for what, part in parts.items()]
    return facts, partial(_canonical.pickled, identities=identities)


class Map:
    def __init__(
        self,
        session: Session,
        terms: Terms,
        function: Callable[..., Any],
        iterables: Sequence[Iterable[Any]],
        manner: Manner,
    ) -> None:
        self._session, self._manner = session, manner
        self._deadline = None if manner.timeout is None else time.monotonic() + manner.timeout
        varying, constants = _split(iterables)
        total = min((n for n in map(_length, varying) if n is not None), default=None)
        fed = manner.eager and total is not None
        self._source: Iterator[Any] | None
        self._source, total = _collect(varying, total or 0) if fed else (_packages(varying), total)
        self._source_error: BaseException | None = None
        self._bar = _Bar(total or 0) if manner.progress else None
        self._claim = threading.Lock()  # whoever gets it steps the map
        self._steps_ahead: queue.SimpleQueue[_Step] = queue.SimpleQueue()
        self._fed = self._read = 0
        self._unbounded = False
        self._stirred = threading.Event()
        self._feeder: threading.Thread | None = None

        work = _job.Work(function, terms.gpu, len(varying), tuple(constants))
        facts, pickler = _identify(session, work) if manner.name else ([], _ArgumentPickler())
        with session.lock:
            self._stream = session.open(
                self,
                work,
                terms,
                pickler,
                _modules.epoch(thorough=True),
                name=manner.name,
                facts=facts,
                total=total or 0,
                window=manner.window,
                take_over=manner.take_over,
                unordered=not manner.ordered,
            )
            if fed:
                self._claim.acquire()
                self._feeder = threading.Thread(target=self._feed, name="inspan map", daemon=True)
                self._feeder.start()

    def _fill(self) -> None:
        """What the iterables raise comes after the results before it."""
        try:
            if self._source is None or self._stream.fill(self._source):
                return
        except Exception as error:
            if self._manner.name:
                raise  # an end would be stored, as if this were all
            self._source_error = error
        self._source = None
        self._stream.end()

    def _count(self, outcome: list[Any] | BaseException | None) -> None:
        if bar := self._bar:
            bar.done += len(outcome) if isinstance(outcome, list) else 0
            bar.failed += isinstance(outcome, BaseException)
            bar.draw()

    def _steps(self) -> Generator[_Step, None, None]:
        reader = _job.Reader(self._stream)
        try:
            while True:
                self._fill()
                for _, outcome in reader.outcomes():
                    self._count(outcome)
                    yield outcome
                if verdict := self._stream.wait(self._patience(), self._source is not None):
                    break
                self._session.check_workers()
                self._count(None)
                yield None
        finally:
            self._close()
        whole = verdict[0] in (0, _errors.EFAILED)
        yield _End(self._source_error if whole else _errors.from_verdict(*verdict))

    def _close(self) -> None:
        self._source = None
        self._stream.close()
        self._session.release(self)
        if self._bar:
            self._bar.draw(last=True)

    def _patience(self) -> float:
        left = self._deadline - time.monotonic() if self._deadline else _job.POLL_S
        return left if 0 < left < _job.POLL_S else _job.POLL_S

    def _feed(self) -> None:
        try:
            for step in self._steps():
                if step is not None:
                    self._fed += len(step) if isinstance(step, list) else 1
                    self._steps_ahead.put(step)
                while self._fed - self._read > _MOST_UNREAD and not self._unbounded:
                    self._stirred.wait()
                    self._stirred.clear()
        except BaseException as error:
            self._steps_ahead.put(_End(error))
            if not isinstance(error, Exception) and not self._feeder:
                raise

    def _fed_steps(self) -> Generator[_Step, None, None]:
        while True:
            try:
                step = self._steps_ahead.get(timeout=self._patience())
            except queue.Empty:
                yield None
            else:
                self._read += len(step) if isinstance(step, list) else 1
                self._stirred.set()
                yield step

    def _results(self) -> Generator[Any, None, None]:
        steps = self._steps() if self._claim.acquire(blocking=False) else self._fed_steps()
        try:
            for step in steps:
                if isinstance(step, list):
                    yield from step
                elif isinstance(step, _End):
                    if step.error:
                        raise step.error
                    return
                elif step is None:
                    if self._deadline and time.monotonic() >= self._deadline:
                        raise futures.TimeoutError(f"no result in {self._manner.timeout} s")
                elif self._manner.return_exceptions:
                    yield step
                else:
                    raise step
        finally:
            steps.close()
            self.cancel()

    def results(self) -> Generator[Any, None, None]:
        results = self._results()
        if not self._manner.eager:
            weakref.finalize(results, self.cancel).atexit = False  # it may never be started
        elif self._claim.acquire(blocking=False):
            try:
                self._fill()  # the first calls do not wait for a reader
            except BaseException:
                self._close()
                raise
            self._claim.release()
        return results

    def _lift_bound(self) -> None:
        self._unbounded = True
        self._stirred.set()

    def finish(self) -> None:
        """A map has all its calls from the start."""

    def cancel(self, running_too: bool = True) -> None:
        self._stream.cancel()
        self._lift_bound()
        if self._claim.acquire(blocking=False):
            self._close()
            self._steps_ahead.put(_End(futures.CancelledError()))

    def join(self) -> None:
        self._lift_bound()
        if self._feeder:
            _job.join(self._feeder)
        elif self._manner.eager and self._claim.acquire(blocking=False):
            self._feed()

    def disown(self) -> None:
        self._claim.acquire(blocking=False)
        self._steps_ahead.put(_End(RuntimeError("a map cannot be read in the child of a fork")))
