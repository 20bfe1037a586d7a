"""Cores and devices: what workers find, how ranks divide it, and what lanes get.

Machines are hwloc's synthetic ones. GPUs are PoCL's devices, those of programs/stand_in_icd.c, or
just numbers in a visibility variable. programs/lanes.c describes the options of `lanes`.
"""

import json
import os
import shlex
from pathlib import Path

import pytest

from support import procfs
from support.cluster import Cluster, machine
from support.waiting import wait_until

ALL = ["--opencl-devices", "all"]
POCL = {"POCL_DEVICES": "pthread pthread"}
SLURM_SETS = [
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
]
CPUS = sorted(os.sched_getaffinity(0))


def named(ids, cores=4):
    return machine(cores) | {"CUDA_VISIBLE_DEVICES": ids}


def workers(up):
    return up.status()["workers"]


def device_fields(up, field):
    return [[device[field] for device in worker["devices"]] for worker in workers(up)]


def cpus_of(listed):
    spans = [[int(end) for end in span.split("-")] for span in listed.split(",")]
    return [cpu for span in spans for cpu in range(span[0], span[-1] + 1)]


def values(lanes, variable):
    return sorted(lane["env"][variable] for lane in lanes)


class Lanes:
    """Each job has a working directory of its own, in which its lanes meet."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.jobs = 0

    def spawn(self, *words, env=None, **options):
        self.jobs += 1
        self.folder = self.sandbox.work / f"job{self.jobs}"
        self.folder.mkdir()
        words = [*words, *(f"{key}={value}" for key, value in options.items())]
        program = self.sandbox.tree.program("lanes")
        return self.sandbox.spawn(program, *words, cwd=self.folder, env=env)

    def wait_for(self, count):
        """Waits until that many lanes of the last job have a package."""
        wait_until(lambda: len(list(self.folder.glob("lane.*"))) >= count, f"{count} lanes")

    @staticmethod
    def of(job):
        """What each lane that worked for the job said."""
        lanes = {lane["pid"]: lane for lane in map(json.loads, job.wait().stdout.splitlines())}
        for lane in lanes.values():
            lane["env"] = dict(entry.split("=", 1) for entry in lane["env"])
        return list(lanes.values())

    def run(self, *words, **options):
        return self.of(self.spawn(*words, **options))


@pytest.fixture
def lanes(sandbox):
    return Lanes(sandbox)


@pytest.fixture
def driver(sandbox, tree):
    """`driver(platforms)` makes the stand-in the only OpenCL driver, with those platforms."""

    def install(platforms):
        vendors = sandbox.home / "vendors"
        vendors.mkdir(exist_ok=True)
        (vendors / "stand-in.icd").write_text(f"{tree.program('stand-in-icd.so')}\n")
        sandbox.env |= {"OCL_ICD_VENDORS": str(vendors), "STAND_IN_ICD": platforms}

    return install


@pytest.fixture
def by_hand(sandbox):
    """`by_hand(words…)` starts a cluster with that command line."""
    up, started = Cluster(sandbox), []

    def start(*words, env=None):
        root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        local = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^tcp"}
        started.append(sandbox.spawn(*words, env=root | local | (env or {})))
        wait_until(lambda: started[0].returncode is not None or up.status_if_up(), "the broker")
        assert started[0].returncode is None, started[0]
        return up

    yield start
    up.inspan("down", status=None)
    for launcher in started:
        launcher.wait(status=None)


@pytest.fixture
def cores():
    """The hardware threads of each real core that the tests may use; there are two or more."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    found = {tuple(cpus_of(Path(siblings.format(cpu)).read_text())) for cpu in CPUS}
    if len(found) < 2:
        pytest.skip("needs two cores")
    return sorted([cpu for cpu in core if cpu in CPUS] for core in found)


# ---- Drivers ----


@pytest.mark.parametrize(
    ("trouble", "note"),
    [
        ("no loader", "no OpenCL loader"),
        ("no driver", "no OpenCL driver is installed"),
        ("missing library", "no OpenCL driver could be loaded"),
        ("nvidia", "offer no device"),
        ("crash", "an OpenCL driver crashed"),
        ("hang", "did not answer in 300 ms"),
    ],
)
def test_a_node_without_a_working_driver_is_a_cpu_node(
    sandbox, cluster, tree, driver, trouble, note
):
    driver(trouble)
    listing = sandbox.home / "vendors/stand-in.icd"
    env = {"INSPAN_OPENCL_TIMEOUT_MS": "300"} if trouble == "hang" else {}
    if trouble == "no loader":
        (sandbox.home / "libOpenCL.so.1").touch()
        env["LD_LIBRARY_PATH"] = str(sandbox.home)
    elif trouble == "no driver":
        listing.unlink()
    elif trouble == "missing library":
        listing.write_text("libnot-installed.so\n")
    up = cluster(env=env)
    assert note in up.inspan("workers").stdout
    assert [worker["gpus"] for worker in workers(up)] == [0]
    assert not any("--probe-opencl" in procfs.command_line(pid) for pid in sandbox.processes())
    sandbox.run(tree.sum)


def test_a_driver_that_crashes_does_not_end_the_launcher(cluster, driver):
    driver("crash")
    up = cluster(ranks=3)
    assert all("crashed" in worker["device_note"] for worker in workers(up))


def test_no_rank_loads_a_driver(cluster, driver):
    driver("nvidia:1")
    (worker,) = workers(cluster())
    assert worker["gpus"] == 1
    assert "stand-in-icd" not in Path(f"/proc/{worker['pid']}/maps").read_text()


@pytest.mark.parametrize(("kind", "gpus"), [("gpu", 0), ("all", 2), ("none", 0)])
def test_cpu_devices_count_only_on_request(cluster, kind, gpus):
    (worker,) = workers(cluster(options=["--opencl-devices", kind], env=POCL))
    assert worker["gpus"] == gpus
    assert ("--opencl-devices all" in worker["device_note"]) == (kind == "gpu")


# ---- Which devices count, and whose they are ----


def test_a_rank_without_a_device_works_on_cpus(cluster, lanes):
    up = cluster(ranks=4, env=named("2,3", cores=3))
    assert device_fields(up, "id") == [["2"], ["3"], []]
    seen = lanes.run(work="both", meet=3)
    shown = {lane["worker"]: lane["env"]["CUDA_VISIBLE_DEVICES"] for lane in seen}
    assert [shown[worker["pid"]] for worker in workers(up)] == ["2", "3", ""]


def test_a_rank_with_nothing_delays_nobody(sandbox, cluster, tree):
    up = cluster(ranks=4, env=named("0", cores=1))
    states = [(worker["state"], worker["gpus"]) for worker in workers(up)]
    assert states == [("up", 1), ("spare", 0), ("spare", 0)]
    sandbox.run(tree.sum)


@pytest.mark.parametrize(
    ("value", "ids"),
    [
        ("GPU-03000000,GPU-01000000", ["GPU-03000000", "GPU-01000000"]),
        ("2,0", ["2", "0"]),
        ("-1", []),
        ("NoDevFiles", []),
        ("", []),
    ],
)
def test_only_allowed_devices_count(cluster, lanes, driver, value, ids):
    driver("nvidia:123")
    up = cluster(env=named(value))
    assert device_fields(up, "id") == [ids]
    if ids:
        assert device_fields(up, "bus") == [["0000:03:00.0", "0000:01:00.0"]]
        seen = lanes.run(work="gpu", opencl="open", meet=2)
        opened = {lane["env"]["CUDA_VISIBLE_DEVICES"]: lane["device"]["mib"] for lane in seen}
        assert opened == {ids[0]: 3, ids[1]: 1}
    else:
        assert "allow no GPU" in up.inspan("workers").stdout
        assert set(values(lanes.run(), "CUDA_VISIBLE_DEVICES")) == {""}


def test_gpus_that_only_a_variable_names_are_handed_out(cluster, lanes):
    up = cluster(env=named("MIG-a,MIG-GPU-b/1/0"))
    assert device_fields(up, "opencl") == [[False, False]]
    seen = lanes.run(work="gpu", meet=2, env={"CUDA_VISIBLE_DEVICES": "7"})
    assert values(seen, "CUDA_VISIBLE_DEVICES") == ["MIG-GPU-b/1/0", "MIG-a"]
    assert "no OpenCL driver" in lanes.spawn(work="gpu", opencl="open", count=1).wait(1).stderr


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_slurms_variables_are_one_pool_and_filter_once(sandbox, cluster, lanes, driver, vendor):
    driver(f"{vendor}:1234")
    sandbox.env |= dict.fromkeys(SLURM_SETS, "2,3")
    assert device_fields(cluster(env=machine(4)), "id") == [["2", "3"]]
    seen = lanes.run(work="gpu", opencl="open", meet=2)
    assert sorted((lane["device"]["mib"], lane["device"]["of"]) for lane in seen) == [
        (3, 1),
        (4, 1),
    ]


def test_a_gpu_of_two_platforms_counts_once(cluster, lanes, driver):
    driver("mesa:12 amd:12")
    up = cluster(env=machine(4))
    assert up.inspan("workers").stdout.startswith("1 node, 4 cores, 2 \u00d7 Stand-in GPU\n")
    opened = [lane["device"] for lane in lanes.run(work="gpu", opencl="open", meet=2)]
    assert sorted((one["platform"], one["mib"]) for one in opened) == [("amd", 1), ("amd", 2)]


def test_a_driver_that_ignores_the_variables_is_searched_by_bus(cluster, lanes, driver):
    driver("mesa:123")
    cluster(env=machine(4) | {"ROCR_VISIBLE_DEVICES": "1,2"})
    seen = lanes.run(work="gpu", opencl="open", meet=2)
    assert sorted(lane["device"]["mib"] for lane in seen) == [2, 3]


def test_ranks_that_each_see_a_gpu_0(by_hand, driver):
    driver("nvidia")
    ranks = [["-np", 1, "env", f"STAND_IN_ICD=nvidia:{bus}", "inspand"] for bus in (1, 2, 2, 5)]
    words = [word for rank in ranks for word in [":", *rank]][1:]
    up = by_hand("mpirun", "--oversubscribe", *words, env=named("0"))
    assert device_fields(up, "bus") == [["0000:02:00.0"], [], ["0000:05:00.0"]]


# ---- Real cores ----


def test_a_rank_that_mpirun_bound_uses_the_allocation(by_hand, lanes, cores):
    up = by_hand("mpirun", "-np", 1, "sh", "-c", "taskset -cp $$ >bound; inspand; true")
    assert cpus_of((up.sandbox.work / "bound").read_text().split()[-1]) != CPUS
    assert cpus_of(workers(up)[0]["cpus"]) == CPUS
    assert (
        sorted(lane["cpus"] for lane in lanes.run(meet=len(cores), count=2 * len(cores))) == cores
    )


@pytest.mark.parametrize("launcher", [[], ["mpirun", "-np", 1]], ids=["singleton", "mpirun"])
def test_cores_outside_the_allocation_are_not_used(by_hand, lanes, cores, launcher):
    up = by_hand("taskset", "-c", cores[-1][0], *launcher, "inspand")
    assert workers(up)[0]["cpus"] == str(cores[-1][0])
    assert [lane["cpus"] for lane in lanes.run()] == [cores[-1][:1]]


def test_lanes_are_pinned_and_a_reused_executor_anew(cluster, lanes, cores):
    cluster()
    env = {"OMP_NUM_THREADS": "1"}
    narrow = lanes.run(meet=len(cores), count=2 * len(cores), env=env)
    assert sorted(lane["cpus"] for lane in narrow) == cores
    (wide,) = lanes.run(needs=len(cores), env=env)
    assert wide["cpus"] == CPUS


def test_lanes_are_not_pinned_where_slurm_gives_only_a_count(by_hand, lanes, cores):
    up = by_hand("inspand", env={"SLURM_JOB_ID": "1", "SLURM_CPUS_ON_NODE": "1"})
    assert up.cores() == 1
    assert [lane["cpus"] for lane in lanes.run()] == [CPUS]


# ---- Needs ----


@pytest.mark.parametrize(
    ("needs", "count", "shown"),
    [
        ("3", 3, ""),
        ("3,0,0,l3", 2, ""),
        ("1,0,400", 2, ""),
        ("1,0.25", 8, "0 1"),
        ("2,2", 1, "0,1"),
    ],
    ids=["cores", "within", "memory", "fractions", "two devices"],
)
def test_a_worker_holds_as_many_lanes_as_fit(cluster, lanes, needs, count, shown):
    described = f"numa:1(memory={1 << 30}) l3:2 core:5 pu:1"
    up = cluster(env={"HWLOC_SYNTHETIC": described, "CUDA_VISIBLE_DEVICES": "0,1"})
    job = lanes.spawn(needs=needs, work="gpu" if shown else "cpu", hold="go")
    lanes.wait_for(count)
    cores = int(needs.split(",")[0])
    assert workers(up)[0]["cores_used"] == count * cores
    (lanes.folder / "go").touch()
    seen = lanes.of(job)
    assert len(seen) == count
    assert {(lane["cores"], lane["env"]["OMP_NUM_THREADS"]) for lane in seen} == {
        (cores, str(cores))
    }
    assert set(values(seen, "CUDA_VISIBLE_DEVICES")) == set(shown.split(" "))


def test_alternatives_run_side_by_side(cluster, lanes):
    cluster(env=named("0", cores=4))
    seen = lanes.run("needs=3", "needs=1,1", work="both", meet=2)
    kinds = {(lane["variant"], lane["cores"], lane["gpus"]) for lane in seen}
    assert kinds == {(0, 3, 0), (1, 1, 1)}


def test_a_job_that_nothing_can_run_says_what_is_missing(cluster, lanes):
    described = f"numa:1(memory={1 << 30}) l3:2 core:2 pu:1"
    cluster(env={"HWLOC_SYNTHETIC": described, "CUDA_VISIBLE_DEVICES": "0"})
    for needs, missing in {
        "5": "5 cores",
        "1,2": "2 GPUs",
        "1,0,2048": "2.0 GiB",
        "3,0,0,l3": "3 cores within one l3",
    }.items():
        work = "gpu" if "GPU" in missing else "cpu"
        assert missing in lanes.spawn(needs=needs, work=work).wait(2).stderr


def test_a_gpu_job_on_cpu_nodes_says_so(cluster, lanes):
    cluster()
    assert "a GPU, but no worker has one" in lanes.spawn(work="gpu").wait(2).stderr


def test_cpu_jobs_pass_gpu_jobs_that_wait(cluster, lanes):
    up = cluster(env=named("0", cores=3))
    go = up.sandbox.work / "go"
    first = lanes.spawn(work="gpu", hold=go)
    lanes.wait_for(1)
    second = lanes.spawn(work="gpu", hold=go)
    up.wait_for(lambda status: len(status["jobs"]) == 2, "the second GPU job")
    assert len(lanes.run(meet=2)) == 2
    go.touch()
    first.wait()
    second.wait()


# ---- OpenCL, and devices that fail ----


def test_identical_devices_each_run_a_kernel(cluster, lanes):
    cluster(options=ALL, env=machine(4) | POCL)
    seen = lanes.run(work="gpu", opencl="kernel", meet=2, count=4)
    assert sorted(lane["device"]["position"] for lane in seen) == [0, 1]


def test_the_compilers_log_reaches_the_user(cluster, lanes):
    up = cluster(options=ALL)
    assert "no_such_name" in lanes.spawn(work="gpu", opencl="typo", count=1).wait(1).stderr
    assert not any(device_fields(up, "fault")[0])


@pytest.mark.parametrize("where", ["setup", "work", "status"])
def test_the_packages_of_a_failed_device_go_elsewhere(cluster, lanes, where):
    up = cluster(env=named("0,1"))
    job = lanes.spawn(f"break={where}", work="gpu", hold="go")
    job.wait_for_output("fell off the bus")
    (lanes.folder / "go").touch()
    assert values(lanes.of(job), "CUDA_VISIBLE_DEVICES") == ["1"]
    assert len(job.stdout.splitlines()) == 24
    if where == "setup":  # This may be the program's fault, so the next job has the device.
        assert values(lanes.run(work="gpu", meet=2), "CUDA_VISIBLE_DEVICES") == ["0", "1"]
    else:
        assert "fell off the bus" in up.inspan("workers").stdout
        assert values(lanes.run(work="gpu"), "CUDA_VISIBLE_DEVICES") == ["1"]


def test_cpu_lanes_take_over_from_the_only_device(cluster, lanes):
    cluster(env=named("0", cores=1))
    assert {lane["gpus"] for lane in lanes.run("break=work", work="both")} == {0}


def test_a_gpu_job_ends_when_its_last_device_fails(cluster, lanes):
    up = cluster(env=named("0"))
    assert "no worker has one" in lanes.spawn("break=work", work="gpu").wait(2).stderr
    assert "fell off the bus" in up.inspan("workers").stdout


def test_c_and_cpp_files_share_one_context(sandbox, cluster, tree):
    get = "inspan_opencl cl; return inspan_opencl_get(task, &cl) ? NULL : cl.context;"
    (sandbox.work / "other.cpp").write_text(
        f'#include <inspan/opencl.h>\nextern "C" cl_context other(inspan_task *task) {{ {get} }}\n'
    )
    (sandbox.work / "main.c").write_text(f"""#include <inspan/opencl.h>
        cl_context other(inspan_task *task);
        static cl_context own(inspan_task *task) {{ {get} }}
        static int work(inspan_task *task, inspan_bytes package, inspan_buffer *result)
        {{ return !own(task) || own(task) != other(task); }}
        static int build(void *user, uint64_t index, inspan_buffer *package) {{ return index > 0; }}
        static int process(void *user, uint64_t index, inspan_bytes result) {{ return 0; }}
        int main(void) {{
            inspan_serve(&(inspan_program){{.work_gpu = work}});
            return inspan_run(&(inspan_job){{.build = build, .process = process}}, NULL) != 0;
        }}\n""")
    found = sandbox.run(
        *["pkg-config", "--cflags", "--libs", "inspan"],
        env={"PKG_CONFIG_PATH": str(tree.lib / "pkgconfig")},
    )
    flags = ["-O2", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Wpedantic", "-Werror"]
    flags += [*shlex.split(found.stdout), *(["-fsanitize=address,undefined"] * tree.sanitized)]
    sandbox.run("c++", "-std=c++17", "-fno-exceptions", "-c", "other.cpp", *flags)
    sandbox.run("cc", "-std=c11", "main.c", "other.o", *flags, "-lOpenCL")
    cluster(options=ALL)
    sandbox.run("./a.out")


# ---- Locality ----


def test_topo_shows_every_level(cluster):
    described = "pack:2 numa:2 l3:1 l2:3 l1:1 core:1 pu:2"
    up = cluster(ranks=6, env={"HWLOC_SYNTHETIC": described})
    levels = {}
    for group in up.inspan("topo", "--json").json()["groups"]:
        cpus = [cpu for member in group["members"] for cpu in cpus_of(member["cpus"])]
        levels.setdefault(group["level"], []).append(cpus)
    counts = {"hwthread": 24, "core": 12, "l1": 12, "l2": 12, "l3": 4, "numa": 4, "socket": 2}
    counts |= dict.fromkeys(["node", "board", "host", "cu", "cluster"], 1)
    assert {level: len(groups) for level, groups in levels.items()} == counts
    for groups in levels.values():
        assert sorted(cpu for group in groups for cpu in group) == list(range(24))


def test_hosts_of_one_switch_are_one_cu(bed, cluster):
    for host, switch in zip(bed.hosts, ["s1", "s2", "s2"], strict=True):
        bed.set_env(host, SLURM_TOPOLOGY_ADDR=f"top.{switch}.{host}", **machine(2))
    up = cluster(hosts=bed.hosts)
    groups = up.inspan("topo", "--json").json()["groups"]

    def hosts(level):
        chosen = [group["members"] for group in groups if group["level"] == level]
        return [[member["host"] for member in members] for members in chosen]

    assert hosts("socket") == hosts("node") == [["h1"], ["h2"], ["h3"]]
    assert hosts("cu")[-1] == ["h2", "h3"]
    assert hosts("cluster") == [["h1", "h2", "h3"]]


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("per_numa", [0, 1])
def test_shared_data_is_held_once(cluster, lanes, ranks, per_numa):
    cluster(ranks=ranks, env={"HWLOC_SYNTHETIC": "numa:2 core:3 pu:1"})
    held = [lane["shared"] for lane in lanes.run(meet=6, shared=4, per_numa=per_numa)]
    assert not any(place.startswith("0+") for place in held), "private memory"
    assert sorted(map(held.count, set(held))) == ([3, 3] if per_numa else [6])
