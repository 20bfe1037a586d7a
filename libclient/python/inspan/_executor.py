"""inspan.Executor; docs/python.md is its manual."""

import copy
import os
import weakref
from collections.abc import Callable, Generator, Iterable
from concurrent import futures
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar

from . import _modules
from ._calls import Calls
from ._maps import Manner, Map
from ._session import Session
from ._terms import Options, Scale, Terms, check_count

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T")

# How many cores to plan for while allocations have yet to come.
_CORES_PER_ALLOCATION = 128


class Executor(futures.Executor):
    """Runs calls on the cluster of `dir`, which is started if none is up.

    `max_workers` limits how many calls of one map, or how many submitted calls, run at once.
    `initializer(*initargs)` runs once in each interpreter. With `scale`, workers come from the
    batch queue. The other keywords are those of `options`.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        dir: str | os.PathLike[str] | None = None,
        scale: Scale | None = None,
        **options: "Unpack[Options]",
    ) -> None:
        if max_workers is not None:
            check_count("max_workers", max_workers, 1)
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        if scale is not None and not isinstance(scale, Scale):
            raise TypeError("scale must be an inspan.Scale, such as Scale(4, ['--time=1:00:00'])")
        self._terms = Terms(**options)
        self._calls: Calls | None = None
        self._coming_cores = _CORES_PER_ALLOCATION * scale.max if scale else 1
        initial = None if initializer is None else (initializer, tuple(initargs))
        self._session = Session(os.fspath(dir or ""), max_workers or 0, initial, scale)
        self._parent: Executor | None = None
        weakref.finalize(self, self._session.shutdown).atexit = False

    def options(self, **options: "Unpack[Options]") -> "Executor":
        """This executor, with other terms for the calls that are made through the result.

        needs         an inspan.Needs, or a list of up to four alternatives
        gpu           the function to call instead on GPU lanes
        retries       how often a call that fails is run again
        call_timeout  seconds that each call may run
        priority      higher goes first
        """
        view = copy.copy(self)
        view._parent = self._parent or self
        view._terms = replace(self._terms, **options)
        view._calls = None
        return view

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> futures.Future[T]:
        """Futures among the arguments, at any depth, are replaced by their results."""
        epoch = _modules.epoch()
        calls = self._calls
        while not (calls and calls.epoch == epoch and (future := calls.submit(fn, args, kwargs))):
            calls = self._calls = self._find_calls(epoch)
        return future

    def _find_calls(self, epoch: int) -> Calls:
        """The open job for submitted calls on these terms."""
        with self._session.lock:
            self._session.check_open()
            for calls in self._open_calls():
                if calls.epoch != epoch:
                    calls.finish()
                elif calls.terms == self._terms:
                    return calls
            self._free_lanes()
            return Calls(self._session, self._terms, epoch)

    def _open_calls(self) -> list[Calls]:
        return [job for job in self._session.jobs() if isinstance(job, Calls) and job.accepting]

    def _free_lanes(self) -> None:
        """An open job would keep its idle lanes from the next one for a while."""
        for calls in self._open_calls():
            if calls.is_idle():
                calls.finish()

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
        name: str | None = None,
        progress: bool = False,
        return_exceptions: bool = False,
        take_over: bool = False,
        **options: "Unpack[Options]",
    ) -> Generator[T, None, None]:
        """The results of `fn`, in order. Every call runs, whether or not they are read.

        Iterables without a length are consumed only as results are read, so they may be endless.
        `chunksize` is not used: batches size themselves. With `buffersize` this is `imap`, whose
        keywords it shares.
        """
        check_count("chunksize", chunksize, 1, 2**63)
        if buffersize is not None:
            check_count("buffersize", buffersize, 1, 2**63)
        eager = buffersize is None
        manner = Manner(eager, timeout, name, progress, return_exceptions, take_over)
        return self._map(fn, iterables, replace(manner, window=buffersize or 0), options)

    def imap(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        ordered: bool = True,
        window: int | None = None,
        timeout: float | None = None,
        name: str | None = None,
        progress: bool = False,
        return_exceptions: bool = False,
        take_over: bool = False,
        **options: "Unpack[Options]",
    ) -> Generator[T, None, None]:
        """The results of `fn`, in bounded memory: calls are made only a window ahead of the reader.

        ordered            false gives results as they come
        window             most calls that are made and not yet read; by default it fits the cluster
        timeout            seconds from now, after which waiting for a result raises TimeoutError
        name               keeps the results in NAME.inspan/, so that the same map resumes
        progress           draws a bar on standard error
        return_exceptions  gives a failed call's exception as its result, and goes on
        take_over          uses NAME.inspan/ although its last owner cannot be proved gone
        """
        if window is not None:
            check_count("window", window, 1, 2**63)
        manner = Manner(False, timeout, name, progress, return_exceptions, take_over, ordered)
        return self._map(fn, iterables, replace(manner, window=window or 0), options)

    def _map(
        self,
        fn: Callable[..., T],
        iterables: tuple[Iterable[Any], ...],
        manner: Manner,
        options: Options,
    ) -> Generator[T, None, None]:
        if not callable(fn):
            raise TypeError(f"'{type(fn).__name__}' object is not callable")
        self._session.check_open()
        self._free_lanes()
        return Map(self._session, replace(self._terms, **options), fn, iterables, manner).results()

    @property
    def cores(self) -> int:
        """How many the workers have now, but no more than `max_workers`."""
        self._session.check_open()
        return self._session.cores() or 0

    @property
    def _max_workers(self) -> int:
        """How many calls Dask and joblib should keep under way."""
        return max(self.cores, min(self._coming_cores, self._session.limit or self._coming_cores))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """`cancel_futures` also cancels the maps."""
        self._session.shutdown(wait, cancel_futures)

    def abort(self) -> None:
        """Shuts down at once, and ends the calls that are running."""
        self._session.shutdown(wait=True, abort=True)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> Literal[False]:
        self._session.shutdown(wait=True, abort=isinstance(error, KeyboardInterrupt))
        return False
