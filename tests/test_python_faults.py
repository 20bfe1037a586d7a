"""Calls that fail, the terms that they run on, and named maps."""

import dataclasses
import enum
import os
import py_compile
import signal
import sys
import threading
import traceback
from collections import namedtuple
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pytest

from support.python import Python, hold, raises, script, until
from support.waiting import wait_until
from test_scale import Pbs

if TYPE_CHECKING:
    import inspan
    import numpy

pytestmark = pytest.mark.unsanitized


@script
def test_an_exception_comes_back_as_itself():
    class Refusal(Exception):
        def __init__(self, who, why):
            super().__init__(f"{who}: {why}")
            self.why = why

    def refuse(n):
        if n == 2:
            raise Refusal("me", "x" * 5000)
        return n

    def throw(make):
        raise make()

    with inspan.Executor() as pool:
        error = raises(Refusal, pool.submit(refuse, 2).result)
        assert (str(error), error.why) == ("me: " + "x" * 5000, "x" * 5000)
        assert "raise Refusal(" in "".join(traceback.format_exception(error))
        assert raises(FileNotFoundError, pool.submit(open, "absent").result).filename == "absent"
        assert raises(SystemExit, pool.submit(sys.exit, 3).result).code == 3
        stuck = pool.submit(throw, lambda: ValueError("has", threading.Lock()))
        assert "ValueError: ('has'" in str(raises(inspan.CallError, stuck.result))
        results = pool.map(refuse, range(5))
        assert (next(results), next(results)) == (0, 1)
        raises(Refusal, next, results)
        kinds = map(type, pool.map(refuse, range(4), return_exceptions=True))
        assert list(kinds) == [int, int, Refusal, int]


@script
def test_exceptions_of_any_base_keep_their_state():
    def throw(kind, *args):
        raise kind(*args)

    def derive(base):
        class Derived(base):
            def __init__(self, who):
                super().__init__(2, f"no {who}", "file")

        return Derived

    class Sealed(Exception):
        def __setattr__(self, name, value):
            raise AttributeError(name)

    with inspan.Executor() as pool:
        for kind in map(derive, (OSError, NotImplementedError, ImportError, UserWarning)):
            assert str(raises(kind, pool.submit(throw, kind, "way").result)) == str(kind("way"))
        error = pool.submit(numpy.sum, [1], axis=3).exception()  # its state is in slots
        assert str(error) == str(raises(type(error), numpy.sum, [1], axis=3))
        sealed = pool.submit(throw, Sealed).exception()
        assert type(sealed) is Sealed and "in throw" in str(sealed.__cause__)


@script
def test_a_bad_call_fails_alone():
    class Unloadable:
        def __reduce__(self):
            return int, ("no number",)

    def work(n):
        if n == 100:
            os.kill(os.getpid(), signal.SIGSEGV)
        if n == 200:
            os._exit(3)
        return {300: threading.Lock(), 400: Unloadable()}.get(n, n)

    arguments = [*range(500), threading.Lock(), Unloadable(), 502]
    bad = dict.fromkeys([100, 200], inspan.CrashError)
    bad |= {300: TypeError, 400: ValueError, 500: TypeError, 501: ValueError}
    with inspan.Executor() as pool:
        submitted = [pool.submit(work, argument) for argument in arguments]
        submitted = [future.exception() or future.result() for future in submitted]
        for results in (submitted, list(pool.map(work, arguments, return_exceptions=True))):
            assert {n: type(result) for n, result in enumerate(results) if result != n} == bad
            assert "status 3" in str(results[200])


@script
def test_retries_and_timeouts_are_each_calls_own():
    def flaky(needed):
        task = inspan.current_task()
        assert task.attempt >= needed
        return task.attempt

    with inspan.Executor(retries=2) as pool:
        *attempts, error = pool.map(flaky, range(4), return_exceptions=True)
        assert attempts == [0, 1, 2] and "3 attempts" in str(error.__cause__)
        assert pool.submit(flaky, 2).result() == 2
        raises(AssertionError, pool.options(retries=0).submit(flaky, 1).result)
        hasty = pool.options(retries=0, call_timeout=1)
        slow, quick = hasty.submit(hold, "a"), hasty.submit(abs, -1)
        assert isinstance(raises(inspan.CallTimeoutError, slow.result), TimeoutError)
        assert quick.result() == 1


@script
def test_needs():
    def lane(_=None):
        return inspan.current_task().cores, inspan.current_task().variant

    with inspan.Executor() as pool:
        assert pool.options(needs=inspan.Needs(cores=2)).submit(lane).result() == (2, 0)
        either = [inspan.Needs(gpus=1), inspan.Needs()]
        assert list(pool.map(lane, [0], needs=either)) == [(1, 1)]
        misfit = pool.map(lane, [0], needs=inspan.Needs(cores=999))
        assert "999 cores" in str(raises(inspan.ClusterError, list, misfit))
        assert pool.submit(lane).result() == (1, 0)


def test_a_gpu_variant_runs_beside_the_function(sandbox, cluster):
    def body():
        def meet(kind):
            Path(f"{kind}.lane").touch()
            until(lambda: len(list(Path().glob("*.lane"))) == 2)
            return kind, inspan.current_task().gpus

        def lose_device(_):
            raise inspan.DeviceError("it fell off the bus")

        with inspan.Executor() as pool:
            lanes = pool.map(lambda _: meet("cpu"), range(8), gpu=lambda _: meet("gpu"))
            assert set(lanes) == {("cpu", 0), ("gpu", 1)}
            on_gpu = pool.options(gpu=lambda n: -n, needs=[inspan.Needs(gpus=1)])
            assert on_gpu.submit(abs, 1).result() == -1
            assert list(pool.map(abs, range(50), gpu=lose_device)) == list(range(50))

    python = Python(sandbox)
    cluster(options=["--opencl-devices", "all"])
    python.run(body)


def named_map():
    import helper

    @dataclasses.dataclass
    class Row:
        value: int
        words: set

    Kind, Pair, T = enum.Enum("Kind", "A B"), namedtuple("Pair", "a b"), TypeVar("T")
    others = Pair(Kind.A, numpy.arange(10**5)), frozenset([("a", "b"), ("c",)]), T
    settings = {"others": others, "offset": int(os.getenv("OFFSET", "0")), "words": set("abcdefgh")}

    def work(row):
        with open("runs", "a") as log:
            print(row.value, file=log)
        if row.value == 5 and not Path("mended").exists():
            hold("five")
        return Row(helper.scale(row.value) + settings["offset"], row.words | settings["words"])

    rows = [Row(n, set("uvwxyz")) for n in range(int(os.getenv("FIRST", "0")), 8)]
    with inspan.Executor(1) as pool:
        for n, row in enumerate(pool.map(work, rows, name="rows")):
            assert row == Row(2 * n, set("abcdefghuvwxyz"))
            print(n, flush=True)


@pytest.fixture
def python(sandbox):
    (sandbox.work / "helper.py").write_text("from deeper import K\ndef scale(n): return K * n\n")
    (sandbox.work / "deeper.py").write_text("K = 2\n")
    return Python(sandbox)


def runs(sandbox):
    return list(map(int, (sandbox.work / "runs").read_text().split()))


def test_a_named_map_resumes_in_another_interpreter(sandbox, python):
    first = python.spawn(named_map, env={"PYTHONHASHSEED": "1"})
    first.wait_for_output("4\n")
    wait_until((sandbox.work / "five.in").exists, "the call that hangs")
    first.signal(signal.SIGINT)
    first.wait(-signal.SIGINT)
    (sandbox.work / "mended").touch()
    (sandbox.work / "deeper.py").write_text("# Only a comment is new.\nK = 2\n")
    for seed in "23":
        again = python.run(named_map, env={"PYTHONHASHSEED": seed})
        assert again.stdout.split() == list("01234567")
        assert runs(sandbox) == [0, 1, 2, 3, 4, 5, 5, 6, 7]


def test_a_named_map_refuses_changed_code_and_values(sandbox, python, cluster):
    def rerun(old="", new="", status=1, **env):
        (sandbox.work / "edited.py").write_text(source.replace(old, new))
        process = sandbox.run(sys.executable, "edited.py", env=env, status=status)
        assert status == 0 or ("ChangedError" in process.stderr and not process.stdout)
        return process.stderr

    cluster()
    (sandbox.work / "mended").touch()
    python.run(named_map)
    source = (sandbox.work / "script.py").read_text()
    rerun("def work(row):\n", "\n\ndef work(row):\n    # moved, and in another file\n", status=0)
    assert "function=" in rerun("row.value == 5", "row.value == 6")
    assert "function=" in rerun(OFFSET="1")
    assert "package 0" in rerun(FIRST="1")
    (sandbox.work / "deeper.py").write_text("K = 300\n")
    assert "function=" in rerun()
    assert runs(sandbox) == list(range(8))


@pytest.mark.parametrize("edited", ["user.py", "pack/__init__.py", "compiled.py"])
def test_a_named_map_checks_the_modules_of_an_imported_function(sandbox, edited):
    def body():
        if Path("compiled.py").exists():
            py_compile.compile("compiled.py", "compiled.pyc")
            os.remove("compiled.py")
        import user

        with inspan.Executor() as pool:
            print(*pool.map(user.get, [1], name="sum"))

    (sandbox.work / "pack").mkdir()
    for name in ("pack/__init__.py", "pack/part.py", "compiled.py"):
        (sandbox.work / name).write_text("K = 1")
    (sandbox.work / "user.py").write_text(
        "import pack.part, compiled\ndef get(n): return n + pack.K + compiled.K"
    )
    python = Python(sandbox)
    assert python.run(body).stdout == "3\n"
    (sandbox.work / edited).write_text("K = 22\ndef get(n): return K")
    assert "ChangedError" in python.run(body, status=1).stderr


@script
def test_a_named_map_runs_its_failures_again():
    def work(n):
        assert n != 1 or Path("mended").exists(), "not yet"
        return n, Path("mended").exists()

    with inspan.Executor() as pool:
        first = list(pool.map(work, range(3), name="some", return_exceptions=True))
        assert "not yet" in str(first[1])
        Path("mended").touch()
        assert list(pool.map(work, range(3), name="some")) == [(0, False), (1, True), (2, False)]


def test_scale_brings_workers_from_the_batch_queue(sandbox):
    def body():
        scale = inspan.Scale(2, ["-l", "walltime=1:00:00"], ["--scheduler=pbs", "--poll=100ms"])
        with inspan.Executor(scale=scale) as pool:
            assert pool.cores == 0
            assert pool.submit(abs, -1).result() == 1
            assert sum(pool.map(abs, range(100))) == 4950
        refused = inspan.Scale(1, options=["--scheduler=lsf"])
        assert "lsf" in str(raises(inspan.ClusterError, inspan.Executor, scale=refused))

    pbs = Pbs(sandbox)
    process = Python(sandbox).spawn(body)
    pbs.start(wait_until(lambda: pbs.jobs("Q"), "an allocation to be asked for")[0])
    process.wait()
    assert "walltime=1:00:00" in pbs.calls("qsub")[0]
    sandbox.wait_until_empty()
    assert not pbs.jobs("Q")
