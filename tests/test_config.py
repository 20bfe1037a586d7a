"""inspan.conf, and the options of `inspan up` that shape a launch."""

import os

import pytest

from support.cluster import Cluster

DEFAULT_ROOT = {"INSPAN_DIR": None, "INSPAN_ROOT": None}


@pytest.fixture
def configure(sandbox):
    """Writes the site's file, the user's, or both."""
    sandbox.env["INSPAN_CONF"] = str(sandbox.work / "site.conf")
    (sandbox.home / ".config").mkdir()

    def write(site="", user=""):
        (sandbox.work / "site.conf").write_bytes(os.fsencode(site))
        (sandbox.home / ".config/inspan.conf").write_bytes(os.fsencode(user))

    return write


def root_of(sandbox, **env):
    said = sandbox.run("inspan", "down", env=DEFAULT_ROOT | env, status=69).stderr
    return os.path.dirname(said.split(" is up in ")[1].strip())


def address(up):
    return [line.split() for line in (up.dir / "address").read_text().splitlines()]


def recorder(sandbox):
    """A launcher that writes down its TMPDIR and its words, and fails."""
    path = sandbox.work / "launcher"
    path.write_text(f'#!/bin/sh\nprintf "%s\\n" "$TMPDIR" "$@" >{path}.words\nexit 1\n')
    path.chmod(0o755)
    return path, lambda: path.with_suffix(".words").read_text().splitlines()


def test_the_user_replaces_the_site_and_the_environment_both(sandbox, configure):
    configure(site="root = /site/${PROJECT}/$PROJECT.d")
    assert root_of(sandbox, PROJECT="p") == "/site/p/p.d"
    configure(site="root = $UNSET", user="root = ~/mine")
    assert root_of(sandbox) == f"{sandbox.home}/mine"
    assert root_of(sandbox, INSPAN_ROOT="/given") == "/given"
    configure(site="root = /site", user="root =")
    assert root_of(sandbox) == f"{sandbox.home}/.inspan"
    assert root_of(sandbox, XDG_CONFIG_HOME=str(sandbox.work)) == "/site"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffroot = /a b#c\r\n",
        "# comment\n\n\troot\t=\t/a b#c  # why\n",
        'root="/a b#c"',
        "root = '/a b#c'\n",
    ],
)
def test_spellings(sandbox, configure, text):
    configure(text)
    assert root_of(sandbox) == "/a b#c"


def test_a_program_finds_the_directory_that_the_command_does(sandbox, configure, stream):
    configure(f"root = {sandbox.work}/elsewhere")
    sandbox.run("inspan", "up", env=DEFAULT_ROOT)
    up = Cluster(sandbox, sandbox.work / "elsewhere" / os.uname().nodename)
    stream.run(count=7, env=DEFAULT_ROOT)
    assert up.status()["jobs"][0]["done"] == 7
    up.down()
    configure("rot = /x")
    assert "site.conf:1:" in stream.run(count=7, env=DEFAULT_ROOT, status=2)["message"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lancher = srun", "unknown key 'lancher'"),
        ("[inspan]", "key = value"),
        ("launcher = ssh", "auto, mpirun, srun or none"),
        ("ports = 9-8", "a range"),
        ("ports = 65536", "a range"),
        ("ports = 7000,7001", "a range"),
        ("interface = eth0,eth1", "one network interface"),
        ("max_ranks = 0", "a number"),
        ("max_ranks = 1,000", "a number"),
        ("root = scratch", "absolute"),
        ("root = $UNSET/x", "$UNSET is not set"),
        ("root = ${HOME", "${NAME}"),
        ("srun_options = 'a", "quotes"),
        ("tmpdir = /b", "twice"),
    ],
)
def test_an_error_names_its_file_and_line(sandbox, configure, line, message):
    configure(user=f"tmpdir = /a\n\n{line}\n")
    said = sandbox.run("inspan", "up", env=DEFAULT_ROOT, status=2).stderr
    assert f"{sandbox.home}/.config/inspan.conf:3: " in said
    assert message in said


def test_other_bad_sources(sandbox, configure):
    assert "site.conf" in sandbox.run("inspan", "up", status=2).stderr
    configure("root = /a".encode("utf-16"))
    assert "UTF-8" in sandbox.run("inspan", "up", status=2).stderr
    configure()
    assert "INSPAN_PORTS" in sandbox.run("inspan", "up", env={"INSPAN_PORTS": "x"}, status=2).stderr


def test_the_launcher_and_its_words(sandbox, configure):
    path, words = recorder(sandbox)
    configure(f"mpirun = {path}\nmpirun_options = --bind-to core -x 'A=b c'\ntmpdir = ~/")
    sandbox.run("inspan", "up", "--ranks", 2, "--", "-v", status=69)
    assert words()[0].startswith(str(sandbox.home))
    assert words()[1:6] == ["--bind-to", "core", "-x", "A=b c", "-v"]
    assert words().count("--bind-to") == 1


@pytest.mark.parametrize("launcher", ["srun", "mpirun", "none"])
def test_a_sites_launcher_does_not_touch_a_lone_rank(sandbox, configure, cluster, launcher):
    configure(f"launcher = {launcher}\nmpirun = /bin/false\nsrun = /bin/false\nmpirun_options = -v")
    cluster()


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [("n[08-10,7],gpu", "n08,n09,n10,n7,gpu"), ("r[1-2]n[1,3]", "r1n1,r1n3,r2n1,r2n3")],
)
def test_srun_gets_the_nodes_and_the_sites_words(sandbox, configure, nodes, expected):
    path, words = recorder(sandbox)
    configure(f"launcher = srun\nsrun = {path}\nsrun_options = --mpi=pmix_v4")
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": nodes, "PATH": str(sandbox.tree.bin)}
    sandbox.run("inspan", "up", env=job, status=69)
    assert words()[words().index("--nodelist") + 1] == expected
    assert "--mpi=pmix_v4" in words()
    for bad in ("n[1-", "n[3-1]", "n[1-999999999]", "a,,b"):
        assert (
            "NODELIST"
            in sandbox.run("inspan", "up", env=job | {"SLURM_JOB_NODELIST": bad}, status=2).stderr
        )


def test_ports_and_interface(sandbox, configure, bed, cluster):
    configure("ports = 7000-7001\ninterface = eth0")
    ups = [cluster(options=["--listen"], dir=sandbox.root / name) for name in "ab"]
    for up, port in zip(ups, ("7000", "7001"), strict=True):
        assert address(up)[3:] == [["port", port], ["ip", bed.address("h1")]]
        up.inspan("status", host="h2")
    assert "ports = 7000-7001" in sandbox.run("inspan", "up", "--listen", status=69).stderr
    ups[0].down()
    assert ["port", "7000"] in address(cluster(options=["--listen"]))
    configure("interface = ib9")
    assert "ib9" in ups[0].inspan("up", "--listen", status=69).stderr


def test_a_broker_on_another_host_gets_the_ports(sandbox, bed):
    sandbox.run("inspan", "up", "--hosts", "h2", env={"INSPAN_PORTS": "7005"})
    assert ["port", "7005"] in address(Cluster(sandbox))
    sandbox.run("inspan", "down")


def test_caps(sandbox, configure, cluster):
    configure("max_ranks = 2\nmax_local_cpus = 1")
    assert "max_ranks is 2" in sandbox.run("inspan", "up", "--ranks", 3, status=2).stderr
    assert cluster().status()["workers"][0]["cpus"].isdigit()


def test_a_resource_is_passed_on(sandbox, cluster):
    up = cluster(options=["--resource", "licence=1"], env={"HWLOC_SYNTHETIC": "core:4 pu:1"})
    alone = "mkdir held && sleep 0.05 && rmdir held # {}"
    up.inspan("run", "--uses", "licence", "--array", "1-8", "--shell", "--", alone)
    up.inspan("up", "--resource", "licence=1")
    assert "licence=2" in up.inspan("up", "--resource", "licence=2", status=2).stderr


@pytest.mark.parametrize(
    "words",
    [
        "--resource licence",
        "--resource =1",
        "--resource a=0",
        "--resource a=1 --resource a=2",
        "--launcher ssh",
        "--launcher none --ranks 2",
    ],
)
def test_bad_options(sandbox, words):
    assert words.split()[0] in sandbox.run("inspan", "up", *words.split(), status=2).stderr
