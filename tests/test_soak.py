"""Random kills of every kind of process, under jobs that check each of their results.

The seed fixes the order of the kinds and the pauses, but not how they fall among the processes.
"""

import os
import random
import shutil
import time
from collections import Counter

import pytest

from support import procfs
from support.cluster import machine
from support.faults import launcher_of, send, workers_up
from support.waiting import wait_until

# Those that cost a restart or a silence are rarer.
WEIGHTS = {"executor": 60, "client": 18, "worker": 10, "broker": 7, "launcher": 5}


class Series:
    """One job after another, each with sizes of its own."""

    def __init__(self, stream, chance, kept):
        self.stream, self.chance, self.kept = stream, chance, kept
        self.jobs = self.results = 0
        self.progress = stream.sandbox.work / f"kept-{kept}"
        self.progress.touch()
        self._next_job()

    def _next_job(self):
        size, count = self.chance.choice([(16, 3000), (5000, 3000), (1 << 20, 60)])
        self.options = {"count": count, "size": size, "result_size": size, "vary": True}
        self.options |= {"shared_size": size, "name": self.kept and f"job{self.jobs}"}
        self.start_client()

    def start_client(self):
        count = self.options["count"]
        work = f"work,sleep={6_000_000 // count}"
        progress = f"process,every={count // 60},log={self.progress}"
        # A package whose executor is killed three times spends a retry.
        self.client = self.stream.spawn(work, progress, retries=3, **self.options)

    def collect(self):
        summary = self.client.wait().json()
        assert summary["processed"] == self.options["count"]
        self.jobs += 1
        self.results += summary["processed"]
        if self.kept:
            shutil.rmtree(self.stream.sandbox.work / f"{self.options['name']}.inspan")

    def keep_going(self):
        if self.client.returncode is not None:
            self.collect()
            self._next_job()

    def mark(self):
        self.keep_going()
        return self.progress.stat().st_size


class Soak:
    """Each kill_KIND returns whether it found something to kill."""

    def __init__(self, sandbox, stream, up, chance):
        self.sandbox, self.up, self.chance = sandbox, up, chance
        self.series = [
            Series(stream, random.Random(chance.random()), kept) for kept in (False, True)
        ]
        self.ranks_killed = set()

    def wait_for_progress(self):
        marks = [(series, series.mark()) for series in self.series]
        wait_until(lambda: all(series.mark() > mark for series, mark in marks), "progress")

    def status(self):
        return self.up.wait_for(lambda s: s["broker"]["pid"] not in self.ranks_killed, "a broker")

    def kill_executor(self):
        clients = {series.client.pid for series in self.series}
        executors = [pid for pid in self.sandbox.processes("stream") if pid not in clients]
        return executors and send(random.choice(executors))

    def kill_client(self):
        kept = self.series[1]
        kept.client.popen.kill()
        if kept.client.wait(None).returncode >= 0:
            return False
        kept.start_client()
        return True

    def kill_worker(self):
        """One at a time: a package that meets three deaths in a row is rightly blamed."""
        before = workers_up(self.status())
        victim = before and random.choice(before)
        if not victim or not send(victim):
            return False
        self.up.wait_for(lambda status: victim not in workers_up(status), "the loss")
        self.wait_for_progress()
        return True

    def _restart_by(self, victim, broker):
        self.ranks_killed.add(broker)
        found = send(victim)
        wait_until(lambda: not procfs.is_alive(broker), "the broker's end")
        self.status()
        self.wait_for_progress()
        return found

    def kill_broker(self):
        broker = self.status()["broker"]["pid"]
        return self._restart_by(broker, broker)

    def kill_launcher(self):
        broker = self.status()["broker"]["pid"]
        return self._restart_by(launcher_of(self.up), broker)

    def kill(self, kind):
        def killed():
            for series in self.series:
                series.keep_going()
            return getattr(self, f"kill_{kind}")()

        time.sleep(self.chance.uniform(0, 0.1))
        wait_until(killed, f"a {kind} to kill")


@pytest.mark.parametrize("kills", [25, pytest.param(1000, marks=pytest.mark.slow)])
def test_soak(sandbox, stream, cluster, kills):
    chance = random.Random(int(os.environ.get("SOAK_SEED", "1")))
    up = cluster(5, options=["--silence", "1500ms", "--no-workers"], env=machine(cores=8))
    kinds = [*WEIGHTS, *chance.choices([*WEIGHTS], [*WEIGHTS.values()], k=kills - len(WEIGHTS))]
    chance.shuffle(kinds)
    soak = Soak(sandbox, stream, up, chance)
    soak.wait_for_progress()
    for kind in kinds:
        soak.kill(kind)
    for series in soak.series:
        series.collect()
    print(f"killed: {dict(Counter(kinds))}")
    for series in soak.series:
        print(
            f"{'kept' if series.kept else 'attached'}: {series.jobs} jobs, {series.results} results"
        )
