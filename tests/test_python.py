"""inspan.Executor as a concurrent.futures.Executor. support/python.py says how scripts work."""

import asyncio
import atexit
import gc
import itertools
import os
import signal
import sys
import threading
import time
from concurrent import futures
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from support.python import Python, hold, raises, script, until
from support.waiting import wait_until

if TYPE_CHECKING:
    import inspan

# An interpreter that was built without the sanitizers cannot load the extension.
pytestmark = pytest.mark.unsanitized


@script
def test_submit_and_map():
    with inspan.Executor() as pool:
        assert isinstance(pool, futures.Executor)
        future = pool.submit(int, "11", base=2)
        assert isinstance(future, futures.Future)
        assert (future.result(), future.exception(), future.done()) == (3, None, True)
        assert pool.submit(dict, fn=1, self=2).result() == {"fn": 1, "self": 2}
        assert pool.submit(os.getpid).result() != os.getpid()
        assert list(pool.map(pow, [2, 3, 4], itertools.count(1))) == [2, 9, 64]
        assert list(pool.map(len, [(1, 2), ()], chunksize=7)) == [2, 0]
        assert list(pool.map(abs, [])) == list(pool.map(abs)) == list(pool.map(abs, iter(()))) == []
        assert list(pool.map(lambda n: n * n, range(10**6))) == [n * n for n in range(10**6)]
        many = [pool.submit(abs, -n) for n in range(20_000)]
        assert [future.result() for future in many] == list(range(20_000))
    raises(RuntimeError, pool.submit, abs, 1)
    raises(RuntimeError, pool.map, abs, [1])
    pool.shutdown()


@script
def test_values_come_back_as_they_went():
    class Text(str):
        pass

    values = [None, True, False, 0, -1, 2**63 - 1, -(2**63), 2**63, -(2**99), -0.0, float("nan")]
    values += ["", "a\0", "é", "\udc80", b"", b"\0", bytearray(b"a"), Text("a"), 1j, {1: [2]}]
    values += [(), (1, ("a", (b"b", (None,)))), tuple(range(255)), tuple(range(256)), b"x" * 3**14]
    with inspan.Executor() as pool:
        mapped = pool.map(lambda value: value, values)
        submitted = [pool.submit(lambda value: value, value).result() for value in values]
        for copies in zip(values, mapped, submitted, strict=True):
            assert len({(type(copy), repr(copy)) for copy in copies}) == 1, copies
        shared = []
        assert pool.submit(lambda a, b: a is b, shared, shared).result()


@script
def test_bad_options_are_refused():
    for bad in ({"max_workers": 0}, {"retries": -1}, {"call_timeout": 0}):
        raises(ValueError, inspan.Executor, **bad)
    for bad in ({"initializer": 1}, {"needs": 2}, {"gpu": True}, {"scale": 3}, {"colour": 1}):
        raises(TypeError, inspan.Executor, **bad)
    with inspan.Executor() as pool:
        raises(TypeError, pool.submit(1).result)
        raises(ValueError, pool.map, abs, [1], chunksize=0)
        raises(TypeError, pool.map, abs, 1)
        raises(TypeError, pool.map, 1, [1])
        needs = inspan.Needs(within="desk")
        assert "desk" in str(raises(inspan.ClusterError, pool.map, abs, [1], needs=needs))
    raises(RuntimeError, inspan.current_task)


@script
def test_shutdown_waits_for_calls_that_nobody_reads():
    def touch(name):
        Path(name).touch()
        return name

    with inspan.Executor() as pool:
        submitted = [pool.submit(touch, f"s{n}.done") for n in range(20)]
        pool.map(touch, ["a.done", "b.done"])
        pool.map(touch, (name for name in ["c.done", "f.done"]))
        until(Path("c.done").exists)
        names = ["d.done", "e.done"]
        later = pool.map(touch, names)
        names.clear()
        begun = pool.map(abs, (-n for n in range(10**6)))
        assert next(begun) == 0
    assert all(future.done() for future in submitted)
    assert len(list(Path().glob("*.done"))) == 26
    assert list(later) == ["d.done", "e.done"]
    assert sum(begun) == sum(range(10**6))


def test_calls_finish_before_the_program_ends(sandbox):
    def body():
        def touch(n):
            atexit.register(Path("left").touch)
            Path(f"{n}.done").touch()

        pool = inspan.Executor()
        for n in range(10):
            pool.submit(touch, n)
        inspan.Executor().map(touch, [10, 11])

    assert Python(sandbox).run(body).stderr == ""
    assert len(list(sandbox.work.glob("*.done"))) == 12
    wait_until((sandbox.work / "left").exists, "an executor's atexit function")


@script
def test_a_forgotten_executor_lets_go():
    descriptors = len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        assert inspan.Executor().submit(abs, -1).result() == 1
        inspan.Executor().imap(abs, itertools.count())
    gc.collect()
    until(lambda: len(os.listdir("/proc/self/task")) == 1)
    until(lambda: len(os.listdir("/proc/self/fd")) <= descriptors + 2)  # libuv keeps a pipe


@script
def test_a_cancelled_call_never_runs():
    with inspan.Executor() as pool:
        running = [pool.submit(hold, name) for name in "ab"]
        queued = [pool.submit(Path(f"{n}.ran").touch) for n in range(20)]
        until(lambda: Path("a.in").exists() and Path("b.in").exists())
        assert running[0].running() and not running[0].cancel()
        assert queued[10].cancel() and queued[10].cancelled()
        raises(futures.CancelledError, queued[10].result)
        raises(futures.TimeoutError, running[0].result, 0.01)
        for name in "ab":
            Path(f"{name}.go").touch()
        assert not futures.wait(queued).not_done
    assert {path.stem for path in Path().glob("*.ran")} == {str(n) for n in range(20)} - {"10"}


@script
def test_shutdown_can_cancel_what_has_not_started():
    pool = inspan.Executor(1)
    running = pool.submit(hold, "a")
    queued = [pool.submit(abs, n) for n in range(20)]
    until(Path("a.in").exists)
    unread = pool.map(abs, itertools.count())
    pool.shutdown(wait=False, cancel_futures=True)
    assert all(future.cancelled() for future in queued[1:])
    raises(futures.CancelledError, next, unread)
    Path("a.go").touch()
    assert running.result() == "a"


@script
def test_a_map_times_out_and_ends_its_calls():
    def stay(name):
        Path(f"{name}.pid").write_text(str(os.getpid()))
        return hold(name)

    with inspan.Executor() as pool:
        raises(futures.TimeoutError, next, pool.imap(stay, "a", timeout=0.05))
        results = pool.map(stay, "b", timeout=0.05)
        until(Path("b.in").exists)
        raises(futures.TimeoutError, next, results)
        until(lambda: not Path("/proc", Path("b.pid").read_text()).exists())


@script
def test_wait_as_completed_and_callbacks():
    with inspan.Executor() as pool, futures.ThreadPoolExecutor() as threads:
        slow, quick = pool.submit(hold, "a"), pool.submit(abs, -1)
        assert futures.wait([slow, quick], return_when=futures.FIRST_COMPLETED).done == {quick}
        bad = pool.submit(int, "x")
        assert futures.wait([slow, bad], return_when=futures.FIRST_EXCEPTION).done == {bad}
        chained = []
        slow.add_done_callback(lambda done: chained.append(pool.submit(len, done.result())))
        mixed = [slow, threads.submit(abs, 1), *(pool.submit(abs, n) for n in range(3000))]
        completed = futures.as_completed(mixed)
        assert slow not in set(itertools.islice(completed, len(mixed) - 1))
        Path("a.go").touch()
        assert list(completed) == [slow]
        until(lambda: chained)
        assert chained[0].result() == 1


@script
def test_a_slow_call_holds_back_no_result_before_it():
    with inspan.Executor(1) as pool:
        results = pool.map(lambda n: hold("a") if n == 50_000 else n, range(100_000))
        assert list(itertools.islice(results, 50_000)) == list(range(50_000))
        Path("a.go").touch()
        assert next(results) == "a"


@script
def test_asyncio():
    async def main(pool):
        loop = asyncio.get_running_loop()
        calls = [loop.run_in_executor(pool, pow, n, 2) for n in range(100)]
        return await asyncio.gather(*calls, asyncio.wrap_future(pool.submit(abs, -1)))

    with inspan.Executor() as pool:
        assert asyncio.run(main(pool)) == [*(n * n for n in range(100)), 1]


@script
def test_many_threads_share_an_executor():
    def use(base):
        submitted = [pool.submit(sum, [base, n]) for n in range(500)]
        mapped = list(pool.map(lambda n: base + n, range(500)))
        return [future.result() for future in submitted] == mapped == [*range(base, base + 500)]

    sys.setswitchinterval(1e-5)
    with inspan.Executor() as pool, futures.ThreadPoolExecutor(4) as threads:
        assert all(threads.map(use, range(8)))


@script
def test_the_initializer_runs_once_in_each_interpreter():
    model, table = None, {}

    def load(value):
        global model
        model = table["value"] = value
        with open("loaded", "a") as log:
            print(os.getpid(), file=log)

    def use(n):
        return model + table["value"] + n, os.getpid()

    with inspan.Executor(initializer=load, initargs=(10,)) as pool:
        results = [pool.submit(use, 0).result(), *pool.map(use, [1, 2]), *pool.map(use, [3])]
    assert [value for value, _ in results] == [20, 21, 22, 23]
    loaded = Path("loaded").read_text().split()
    assert len(loaded) == len(set(loaded)) and {str(pid) for _, pid in results} <= set(loaded)
    with inspan.Executor() as pool:
        assert pool.submit(lambda: model).result() is None


def test_a_failing_initializer_breaks_the_executor(sandbox):
    def body():
        with inspan.Executor(initializer=int, initargs=("no number",)) as pool:
            for future in [pool.submit(abs, n) for n in range(10)]:
                assert "no number" in str(raises(futures.BrokenExecutor, future.result))
            raises(futures.BrokenExecutor, list, pool.map(abs, [1]))

    Python(sandbox).run(body)


@pytest.mark.parametrize("where", ["future", "map", "imap", "block", "bare"])
def test_ctrl_c_ends_the_program_and_its_calls(sandbox, where):
    def body():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if sys.argv[1] == "bare":
            inspan.Executor().submit(hold, "a").result()
        with inspan.Executor() as pool:
            if sys.argv[1].endswith("map"):
                list(getattr(pool, sys.argv[1])(hold, "abcdefg"))
            submitted = [pool.submit(hold, name) for name in "abcdefg"]
            if sys.argv[1] == "future":
                submitted[0].result()

    process = Python(sandbox).spawn(body, where)
    wait_until((sandbox.work / "a.in").exists, "the call to start")
    process.signal(signal.SIGINT)
    assert process.wait(-signal.SIGINT, timeout_s=20).stderr.endswith("KeyboardInterrupt\n")
    sandbox.wait_until_empty(20)


@script
def test_interrupted_submissions_mix_up_no_results():
    def interrupt(*_):
        if armed:
            raise KeyboardInterrupt

    armed, submitted, interruptions = False, {}, 0
    signal.signal(signal.SIGALRM, interrupt)
    with inspan.Executor() as pool:
        pool.submit(abs, 0).result()
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
        for n in itertools.count():
            if interruptions == 300:
                break
            try:
                armed = True
                submitted[n] = pool.submit(abs, n)
                armed = False
                if n % 4 == 0:
                    submitted[n].result(30)  # so that most calls leave at once
            except KeyboardInterrupt:
                armed = False
                interruptions += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
    assert all(future.result() == n for n, future in submitted.items())


@script
def test_other_threads_run_during_a_wait():
    def release(name):
        until(Path(f"{name}.in").exists)
        Path(f"{name}.go").touch()

    def start_a_thread():
        threading.Thread(target=lambda: (release("c"), Path("done").touch())).start()

    sys.setswitchinterval(1000)  # so only a release of the GIL lets them
    with inspan.Executor() as pool:
        threading.Thread(target=release, args="a").start()
        assert list(pool.imap(hold, "a")) == ["a"]
        pool.submit(start_a_thread).result()
        Path("c.in").touch()
        until(Path("done").exists)


def test_a_busy_interpreter_is_not_taken_for_dead(sandbox, cluster):
    def body():
        import ctypes

        with inspan.Executor() as pool:
            future = pool.submit(lambda: (open("runs", "a").write("x"), hold("a")))  # noqa: SIM115
            until(Path("a.in").exists)
            ctypes.PyDLL(None).usleep(2_500_000)  # with the GIL
            Path("a.go").touch()
            future.result()

    python = Python(sandbox)
    cluster(options=["--silence", "1s"])
    python.run(body)
    assert (sandbox.work / "runs").read_text() == "x"


@script
def test_the_child_of_a_fork_leaves_the_executor_alone():
    with inspan.Executor() as pool:
        future = pool.submit(hold, "a")
        if (child := os.fork()) == 0:
            raises(RuntimeError, pool.submit, abs, 1)
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        Path("a.go").touch()
        assert future.result() == "a"


@script
def test_the_child_of_a_fork_can_have_an_executor():
    def keep_locks():
        with inspan._future.guard, inspan._modules.epoch.__self__._lock:
            hold("a")

    threading.Thread(target=keep_locks).start()
    until(Path("a.in").exists)
    if (child := os.fork()) == 0:
        signal.alarm(20)
        with inspan.Executor() as pool:
            assert pool.submit(abs, -1).result() == 1
        sys.exit(0)
    Path("a.go").touch()
    assert os.waitpid(child, 0)[1] == 0


def test_a_stopped_cluster_fails_the_calls_that_are_left(sandbox, cluster):
    def body():
        with inspan.Executor() as pool:
            for future in [pool.submit(hold, "a") for _ in range(10)]:
                raises(inspan.ClusterError, future.result)

    python = Python(sandbox)
    up = cluster()
    process = python.spawn(body)
    wait_until((sandbox.work / "a.in").exists, "the call to start")
    up.down()
    process.wait()


def test_calls_survive_a_restart_of_the_broker(sandbox, cluster):
    def body():
        with inspan.Executor() as pool:
            future, mapped = pool.submit(hold, "a"), pool.map(hold, "bc")
            assert (future.result(), list(mapped)) == ("a", ["b", "c"])

    python = Python(sandbox)
    up = cluster()
    process = python.spawn(body)
    wait_until((sandbox.work / "a.in").exists, "the call to start")
    os.kill(up.status()["broker"]["pid"], signal.SIGKILL)
    for name in "abc":
        (sandbox.work / f"{name}.go").touch()
    process.wait()


def test_what_calls_print_reaches_the_caller(sandbox):
    def body():
        with inspan.Executor() as pool:
            pool.submit(print, "héllo").result()
            assert sum(pool.map(lambda n: time.sleep(0.01) or n, range(4), progress=True)) == 6

    stderr = Python(sandbox).run(body).stderr
    assert "héllo\n" in stderr
    assert "100% 4/4" in stderr
