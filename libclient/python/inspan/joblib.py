"""A joblib backend, which importing this module registers as "inspan".

with joblib.parallel_backend("inspan"):
    search.fit(samples, labels)
"""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import joblib
from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from ._executor import Executor


class _Handle:
    """What joblib before 1.3 expects a batch to be."""

    def __init__(self, future: Future[Any]) -> None:
        self.get = future.result


class Backend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Uses `executor`, or else one of its own, which the other keywords are for."""

    default_n_jobs = -1
    supports_timeout = True
    supports_retrieve_callback = True

    def __init__(
        self, executor: Executor | None = None, nesting_level: int | None = None, **options: Any
    ) -> None:
        super().__init__(nesting_level=nesting_level)
        if executor and options:
            raise TypeError(f"with an executor of yours, give {', '.join(options)} to that")
        self._given = executor
        self._own: Executor | None = None
        self._options = options
        self._futures: set[Future[Any]] = set()

    @property
    def _executor(self) -> Executor:
        """Its own lives as long as the backend, so that interpreters stay warm between searches."""
        if not (executor := self._given or self._own):
            executor = self._own = Executor(**self._options)
        return executor

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """Never 1 for all cores: joblib would then run everything in this process."""
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        return max(self._executor._max_workers + 1 + (n_jobs or -1), 2)

    def submit(self, func: Callable[[], Any], callback: Any = None) -> _Handle:
        future = self._executor.submit(func)
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        if callback:
            future.add_done_callback(callback)
        return _Handle(future)

    apply_async = submit

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def terminate(self) -> None:
        self.reset_batch_stats()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in self._futures.copy():
            future.cancel()
        if own := self._own:
            self._own = None
            own.abort()


joblib.register_parallel_backend("inspan", Backend)
