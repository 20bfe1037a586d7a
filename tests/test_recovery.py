"""Jobs outlive the death, freezing and loss of every part of a cluster; see docs/faults.md."""

import random
import signal
import time

import pytest

from support import procfs
from support.cluster import Cluster, machine
from support.faults import launcher_of, send, workers_up
from support.named import Named
from support.stream import ENOCLUSTER
from support.waiting import wait_until

MIB = 1 << 20
SILENCE = ["--silence", "3s"]
SMALL = {"count": 2000}
LARGE = {"count": 100, "size": MIB, "result_size": MIB}


class Jobs:
    """An attached job and a kept one. Their second halves are built only in `finish`."""

    def __init__(self, stream, sizes):
        self.stream = stream
        self.count = sizes["count"]
        self.clients = [
            self._spawn("attached", sizes),
            self._spawn("kept", sizes | {"name": "job"}),
        ]
        for kind in ("attached", "kept"):
            stream.wait_for_log(f"{kind}-ran")

    def _spawn(self, kind, sizes):
        return self.stream.spawn(
            f"work,log={kind}-ran,sleep={6_000_000 // self.count}",
            f"build,index={self.count // 2},await=gate",
            **sizes,
        )

    def wait_for_lane(self, host):
        def lanes():
            ran = self.stream.logged("attached-ran") + self.stream.logged("kept-ran")
            return [entry.pid for entry in ran if entry.host == host]

        return wait_until(lanes, f"a package to run on {host}")[-1]

    def finish(self):
        self.stream.release("gate")
        for client in self.clients:
            summary = client.wait(timeout_s=120).json()
            assert (summary["processed"], summary["failed"]) == (self.count, 0)


def wait_for_loss(up, host, before):
    """Until its worker is given up, or the cluster has been started again."""
    up.wait_for(
        lambda now: workers_up(now, host) != workers_up(before, host), f"the loss of {host}"
    )


def wait_for_return(up, host, before):
    def back(now):
        return workers_up(now, host) or now["broker"]["pid"] != before["broker"]["pid"]

    up.wait_for(back, f"the return of {host}")


def kill_executor(up, bed, lane):
    assert send(lane)


def kill_worker(up, bed, lane):
    assert send(*workers_up(up.status(), "h3"))


def kill_host(up, bed, lane):
    bed.kill("h3")


def cut_power(up, bed, lane):
    bed.cut("h3")
    bed.kill("h3")


def kill_broker(up, bed, lane):
    assert send(up.status()["broker"]["pid"])


def kill_launcher(up, bed, lane):
    assert send(launcher_of(up))


def freeze_worker(up, bed, lane):
    before = up.status()
    (worker,) = workers_up(before, "h3")
    send(worker, signal.SIGSTOP)
    wait_for_loss(up, "h3", before)
    send(worker, signal.SIGCONT)
    wait_for_return(up, "h3", before)


def cut_and_heal(up, bed, lane):
    before = up.status()
    bed.cut("h3")
    wait_for_loss(up, "h3", before)
    bed.heal("h3")
    wait_for_return(up, "h3", before)


def cases():
    """By default each fault comes with one of the two sizes."""
    faults = [kill_executor, kill_worker, cut_power, kill_host]
    faults += [kill_launcher, kill_broker, freeze_worker, cut_and_heal]
    for place, fault in enumerate(faults):
        for parity, (name, sizes) in enumerate({"small": SMALL, "large": LARGE}.items()):
            marks = [] if place % 2 == parity else [pytest.mark.slow]
            yield pytest.param(fault, sizes, marks=marks, id=f"{fault.__name__}-{name}")


@pytest.fixture
def hosts(bed):
    for host in bed.hosts:
        bed.set_env(host, **machine(cores=2))
    return bed.hosts


@pytest.mark.parametrize("fault, sizes", list(cases()))
def test_across_three_hosts(stream, bed, hosts, cluster, fault, sizes):
    up = cluster(hosts=hosts, options=SILENCE)
    jobs = Jobs(stream, sizes)
    fault(up, bed, jobs.wait_for_lane("h3"))
    jobs.finish()


@pytest.mark.parametrize("fault", ["kill", pytest.param("cut", marks=pytest.mark.slow)])
def test_the_brokers_own_host_is_lost(sandbox, stream, bed, hosts, request, fault):
    up = Cluster(sandbox, host="h1")
    up.up(hosts=["h2", "h3"], options=SILENCE)
    request.addfinalizer(up.down)
    assert up.status()["broker"]["host"] == "h2"
    jobs = Jobs(stream, SMALL)
    getattr(bed, fault)("h2")
    jobs.finish()
    assert "cannot resume" not in up.log()


# Workers


def test_a_worker_that_was_given_up_rejoins_and_its_old_results_do_not_count(stream, cluster):
    up = cluster(3, options=[*SILENCE, "--no-workers"], env=machine(cores=2))
    client = stream.spawn("work,log=ran,await=gate", "build,index=2,await=rest", count=100)
    stream.wait_for_log("ran", 2)
    frozen, other = workers_up(up.status())
    send(frozen, signal.SIGSTOP)
    stream.release("gate")
    up.wait_for_job(lambda job: job["done"] == 2, "the other worker to do both")
    assert [entry.attempt for entry in stream.logged("ran")] == [0, 0, 0]
    send(frozen, signal.SIGCONT)
    up.wait_for(lambda status: frozen in workers_up(status), "its return")
    send(other)
    stream.release("rest")
    assert client.wait().json()["processed"] == 100
    wait_until(lambda: "is back" in up.log(), "the log to say so")


@pytest.mark.parametrize("name", [False, pytest.param("job", marks=pytest.mark.slow)])
def test_a_package_that_takes_its_worker_down_is_failed_and_no_other(stream, cluster, name):
    cluster(5, options=["--silence", "2s", "--no-workers"], env=machine(cores=8))
    summary = stream.run("work,index=700,kill-parent", count=2000, name=name, status=1)
    assert [(each["index"], each["cause"]) for each in summary["failures"]] == [(700, "worker")]
    assert "package 700 failed" in summary["message"]
    assert summary["processed"] == 1999


# The broker


def test_a_frozen_broker_is_replaced_under_its_jobs(stream, cluster):
    up = cluster(options=SILENCE, env=machine(cores=4))
    jobs = Jobs(stream, SMALL)
    send(up.status()["broker"]["pid"], signal.SIGSTOP)
    jobs.finish()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_clients_give_up_a_broker_that_nobody_replaces(sandbox, stream, number):
    broker = sandbox.spawn("inspand", "--silence-ms", 500, env=machine(cores=4))
    Cluster(sandbox).wait_for(bool, "the broker")
    clients = [stream.spawn("work,log=ran,hang", name=name) for name in (False, "job")]
    stream.wait_for_log("ran", 2)
    broker.signal(number)
    for client in clients:
        summary = client.wait(69).json()
        assert summary["code"] == ENOCLUSTER and "none came back in 2 s" in summary["message"]


def test_an_address_left_by_a_dead_broker_is_no_broker(sandbox, stream):
    broker = sandbox.spawn("inspand", "--listen")
    Cluster(sandbox).wait_for(bool, "the broker")
    broker.signal(signal.SIGKILL)
    broker.wait(-signal.SIGKILL)
    assert (sandbox.dir / "address").exists()
    sandbox.run("inspan", "status", status=69)
    stream.run(count=10)


def test_of_brokers_on_three_hosts_one_gets_the_directory(sandbox, bed, stream):
    brokers = {host: sandbox.spawn("inspand", "--listen", host=host) for host in bed.hosts}

    def ended():
        return [host for host, broker in brokers.items() if broker.returncode is not None]

    wait_until(lambda: len(ended()) >= 2, "two to give way")
    winner = Cluster(sandbox).wait_for(bool, "the third")["broker"]["host"]
    assert {winner, *ended()} == set(bed.hosts) and len(ended()) == 2
    for host in ended():
        assert brokers[host].returncode != 0 and winner in brokers[host].stderr
        stream.run(count=10, host=host)


@pytest.mark.parametrize("kills", [12, pytest.param(100, marks=pytest.mark.slow)])
def test_nothing_acknowledged_is_lost_whenever_the_broker_is_killed(sandbox, kills):
    """Every other broker is killed at a random time from its start, mostly before it serves."""
    named, chance = Named(sandbox), random.Random(4)
    sizes = {"count": 400 * kills, "size": 2000, "result_size": 2000, "vary": True}
    up = Cluster(sandbox)

    def start():
        return sandbox.spawn("inspand", env=machine(cores=2))

    def kill(broker):
        broker.signal(signal.SIGKILL)
        broker.wait(-signal.SIGKILL)

    began = time.monotonic()
    broker = start()
    up.wait_for(bool, "the broker")
    startup_s = time.monotonic() - began
    last = f"work,index={sizes['count'] - 1},await=gate"
    named.run("work,log=ran,sleep=1000", last, **sizes, detached=True)
    done = 0
    for _ in range(kills // 2):
        job = up.wait_for_job(lambda job: job["total"], "the job")
        assert job["submitted"] == sizes["count"] and job["done"] >= done
        more = min(done + 1, sizes["count"] // 2)
        done = up.wait_for_job(lambda job, more=more: job["done"] >= more, "progress")["done"]
        kill(broker)
        broker = start()
        time.sleep(chance.uniform(0.5, 1.5) * startup_s)
        kill(broker)
        broker = start()
    named.release("gate")
    up.wait_for_job(lambda job: job["state"] == "done", "the job's end", timeout_s=300)
    assert named.run("work,error", **sizes)["processed"] == sizes["count"]


def test_a_result_that_was_delivered_never_runs_again(stream, cluster):
    up = cluster(env=machine(cores=4))
    rules = ["work,log=events,sleep=500", "process,log=events", "work,index=3999,await=gate"]
    client = stream.spawn(*rules, name="job", count=4000)
    for lines in (1000, 3000, 5000):
        stream.wait_for_log("events", lines)
        broker = up.wait_for(bool, "a broker")["broker"]["pid"]
        send(broker)
        wait_until(lambda pid=broker: not procfs.is_alive(pid), "its end")
    stream.release("gate")
    client.wait()
    delivered = set()
    for event in stream.logged("events"):
        assert event.package not in delivered
        if event.pid == client.pid:
            delivered.add(event.package)
    assert len(delivered) == 4000
