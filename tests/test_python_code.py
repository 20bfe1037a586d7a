"""How functions, classes, modules, arrays and futures travel."""

import dataclasses
import functools
import gc
import importlib
import itertools
import os
import resource
import sys
import weakref
from concurrent import futures
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from support.python import Python, hold, raises, script, until

if TYPE_CHECKING:
    import inspan
    import numpy

pytestmark = pytest.mark.unsanitized


@script
def test_a_function_runs_with_the_values_that_it_has_now():
    def adder(step):
        def change(new):
            nonlocal step
            step = new

        return lambda n: n + step, change

    def inner():
        return factor

    def outer(default=1):
        return inner() * default

    with inspan.Executor() as pool:
        add, change = adder(1)
        assert pool.submit(add, 1).result() == 2
        change(5)
        assert pool.submit(add, 1).result() == 6
        for factor in (2, 3):
            assert pool.submit(outer).result() == factor
        outer.__defaults__ = (10,)
        assert pool.submit(outer).result() == 30
        items = []

        def grow():
            items.append(0)
            return len(items)

        assert [pool.submit(grow).result() for _ in range(5)] == [1] * 5
        items.append(0)
        assert pool.submit(grow).result() == 2
        assert pool.submit(pool.submit(adder, 7).result()[0], 1).result() == 8


@script
def test_a_class_of_main_stays_one_class():
    @dataclasses.dataclass
    class Point:
        x: int

        def scaled(self):
            return Point(self.x * factor)

    factor = 2
    with inspan.Executor() as pool:
        assert list(pool.map(Point.scaled, [Point(1), Point(2)])) == [Point(2), Point(4)]
        assert pool.submit(Point(3).scaled).result() == Point(6)
        factor = 10
        assert Point(1).scaled() == pool.submit(Point(1).scaled).result() == Point(10)


@script
def test_a_reloaded_module_never_runs_stale():
    def edit(value):
        Path("mine.py").write_text(f"def get(_=None): return {value}")
        importlib.invalidate_caches()

    edit(1)
    import mine

    with inspan.Executor() as pool:
        assert pool.submit(mine.get).result() == 1
        edit(22)
        importlib.reload(mine)
        assert pool.submit(mine.get).result() == 22
        assert list(pool.map(mine.get, range(4))) == [22] * 4
        edit(333)
        del sys.modules["mine"]
        mine = importlib.import_module("mine")
        assert list(pool.map(mine.get, range(4))) == [333] * 4
        assert pool.submit(lambda: mine.get()).result() == 333
        Path("more").mkdir()
        Path("more/other.py").write_text("value = 5")
        sys.path.append("more")
        assert pool.submit(lambda: importlib.import_module("other").value).result() == 5


@script
def test_a_module_that_workers_imported_first_never_runs_stale():
    def value(name):
        return importlib.import_module(name).value

    def edit(name, value):
        Path(f"{name}.py").write_text(f"value = {value}")
        importlib.invalidate_caches()

    edit("first", 1)
    edit("second", 1)
    with inspan.Executor(1) as pool:
        assert pool.submit(value, "first").result() == 1
        edit("first", 22)
        os.utime("first.py", (0, 0))  # as from a file server whose clock is behind
        importlib.reload(importlib.import_module("first"))
        assert pool.submit(value, "first").result() == 22
        assert pool.submit(value, "second").result() == 1
        edit("second", 22)
        assert value("second") == pool.submit(value, "second").result() == 22
        pid = pool.submit(os.getpid).result()
        importlib.import_module("colorsys")
        assert pool.submit(os.getpid).result() == pid


def test_modules_beside_the_script_import_from_any_directory(sandbox):
    def body():
        import beside

        with inspan.Executor() as pool:
            assert pool.submit(beside.where).result() == os.getcwd()
            assert not pool.submit(lambda: [n for n in os.environ if "PYTHON_" in n]).result()

    (sandbox.work / "beside.py").write_text("import os\ndef where(): return os.getcwd()")
    (sandbox.work / "elsewhere").mkdir()
    (sandbox.work / "elsewhere/pickle.py").write_text("raise SystemExit('the wrong pickle')")
    Python(sandbox).run(body, cwd=sandbox.work / "elsewhere")


@script
def test_an_endless_map_stays_in_bounded_memory():
    def peak_mib():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    with inspan.Executor() as pool:
        source = itertools.count()
        results = pool.map(lambda n: b"x" * 1000, source)
        assert sum(map(len, itertools.islice(results, 500_000))) == 500_000_000
        results.close()
        assert peak_mib() < 200
        results = pool.imap(abs, source := itertools.count(), window=10)
        assert list(itertools.islice(results, 100)) == list(range(100))
        assert next(source) <= 110


@script
def test_a_map_does_not_trust_a_length():
    class Table:
        """As a data frame does, it counts its rows and gives its columns."""

        def __len__(self):
            return 2

        def __iter__(self):
            return iter("abcd")

    with inspan.Executor() as pool:
        assert list(pool.map(str.upper, Table())) == list("ABCD")
        assert list(pool.map(max, Table(), itertools.cycle("c"))) == list("cccd")
        numbers = itertools.count()
        triples = pool.map(lambda *args: args, numbers, numbers, range(2))
        assert list(triples) == [(0, 1, 0), (2, 3, 1)]


@script
def test_large_functions_are_not_hoarded():
    def peak_mib():
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def holding(blob):
        return lambda: len(blob)

    with inspan.Executor(1) as pool:
        for n in range(4 << 20, (4 << 20) + 100):
            assert pool.submit(holding(b"x" * n)).result() == n
        assert peak_mib() < 300 and pool.submit(peak_mib).result() < 300


@script
def test_an_unordered_map_gives_results_as_they_come():
    with inspan.Executor() as pool:
        results = pool.imap(lambda n: n or hold("a"), range(100), ordered=False)
        assert sorted(itertools.islice(results, 99)) == list(range(1, 100))
        Path("a.go").touch()
        assert list(results) == ["a"]


@script
def test_a_call_leaves_while_the_iterator_blocks():
    def source():
        for name in "abc":
            yield Path(name)
            until(Path(name).exists)
        raise KeyError("the source's")

    with inspan.Executor() as pool:
        results = pool.imap(Path.touch, source())
        assert list(itertools.islice(results, 3)) == [None] * 3
        raises(KeyError, next, results)


@script
def test_arrays_travel_whole_and_writable():
    def double(array):
        array *= 2
        return array

    square = numpy.arange(360_000.0).reshape(600, 600)
    arrays = [square, square.T, square[::2, ::3], square[:0], numpy.arange(3, dtype="i1")]
    with inspan.Executor() as pool:
        for array, result in zip(arrays, pool.map(double, arrays), strict=True):
            assert numpy.array_equal(result, 2 * array) and result.dtype == array.dtype
            assert result.flags.writeable and result.flags.aligned
        kept = {}
        for first in range(0, 300, 100):  # some outlive their neighbours, whose memory is reused
            numbers = range(first, first + 100)
            arrays = pool.map(lambda n: numpy.full(2**17 + n, n), numbers)
            kept = {n: kept[n] for n in kept if n % 37 == 0} | dict(
                zip(numbers, arrays, strict=True)
            )
            assert all((array == n).all() for n, array in kept.items())
        assert pool.submit(numpy.ones, 3 << 20).result().all()


@script
def test_constants_are_pickled_once_and_mapped():
    class Counted:
        def __reduce__(self):
            pickled.append(self)
            return int, (1,)

    def look(table, index, one):
        sys.modules["os"].__dict__.setdefault("kept", table)
        return table[index] + one, table.flags.writeable

    pickled, table = [], numpy.arange(10**6)
    with inspan.Executor(1) as pool:
        results = pool.map(functools.partial(look, table), range(1000), itertools.repeat(Counted()))
        assert list(results) == [(n + 1, False) for n in range(1000)]
        assert len(pickled) == 1
        others = itertools.repeat(numpy.zeros(10**6))
        assert list(pool.map(look, others, [0], [0])) == [(0, False)]
        assert pool.submit(lambda: getattr(os, "kept", table).sum()).result() == table.sum()


@script
def test_futures_are_arguments():
    with inspan.Executor() as pool, futures.ThreadPoolExecutor() as threads:
        first = pool.submit(hold, "a")
        second = pool.submit(lambda a, b: a + b, first, b=threads.submit(str, "b"))
        nested = pool.submit("".join, [first, second])
        dropped = pool.submit(len, first)
        after_dropped = pool.submit(abs, dropped)
        assert dropped.cancel()
        raises(futures.CancelledError, after_dropped.result)
        assert pool.submit(abs, -1).result() == 1  # those that wait hold up no other
        Path("a.go").touch()
        assert nested.result() == "aab"
        assert list(pool.map(len, [first, pool.submit(str, nested)])) == [1, 3]
        broken = pool.submit(int, first)
        chain = 0
        for _ in range(1500):
            chain, broken = pool.submit(lambda n: n + 1, chain), pool.submit(abs, broken)
    assert chain.result() == 1500
    assert "'a'" in str(raises(ValueError, broken.result))


@script
def test_a_chain_of_futures_keeps_only_its_end():
    with inspan.Executor() as pool:
        chain, links = pool.submit(hold, "a"), weakref.WeakSet()
        for _ in range(100):
            links.add(chain := pool.submit(str, chain))
        Path("a.go").touch()
    gc.collect()
    assert chain.result() == "a" and set(links) == {chain}


@script
def test_a_future_that_exited_fails_only_the_calls_that_take_it():
    with inspan.Executor() as pool:
        exited = pool.submit(sys.exit, 3)
        futures.wait([exited])
        assert pool.submit(abs, exited).exception().code == 3
        first, second = pool.map(abs, [exited, -1], return_exceptions=True)
        assert (first.code, second) == (3, 1)


@script
def test_a_grid_search_gives_the_same_results():
    import inspan.joblib
    import joblib
    from sklearn.datasets import load_iris
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    def search(n_jobs):
        grid = GridSearchCV(SVC(), {"C": [0.01, 1, 100], "gamma": [0.01, 1]}, n_jobs=n_jobs)
        return list(grid.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"])

    alone = search(1)
    with joblib.parallel_backend("inspan"):
        assert search(-1) == alone
        assert all(joblib.Parallel()(joblib.delayed(inspan.current_task)() for _ in range(9)))
        raises(ValueError, joblib.Parallel(), (joblib.delayed(int)(text) for text in "12x45"))
        assert joblib.Parallel()(joblib.delayed(abs)(-n) for n in range(99)) == list(range(99))


@script
def test_a_dask_graph_gives_the_same_results():
    import dask
    import dask.array

    cells = dask.array.random.RandomState(1).normal(size=(200, 200), chunks=100)
    graph = (cells @ cells.T).std(axis=0)
    with inspan.Executor() as pool:
        assert numpy.array_equal(graph.compute(scheduler=pool), graph.compute(scheduler="sync"))
        assert dask.delayed(os.getpid)().compute(scheduler=pool) != os.getpid()


@pytest.mark.hosts
def test_three_hosts_share_a_map(sandbox, request):
    def body():
        def meet(_):
            Path(f"{os.uname().nodename}.here").touch()
            until(lambda: len(list(Path().glob("*.here"))) == 3)

        with inspan.Executor() as pool:
            assert pool.cores == 6
            list(pool.map(meet, range(6)))
            table = numpy.arange(10**6)
            assert sum(pool.map(table.__getitem__, range(1000))) == sum(range(1000))

    python = Python(sandbox)
    request.getfixturevalue("three_hosts")
    python.run(body)
