"""Several hosts on one machine, made of namespaces. Needs root, iproute2 and nftables.

    with Bed(folder, visible=[build, work]) as bed:
        bed.run("h1", ["mpirun", "--host", "h1,h2,h3", "hostname"])

Each host has its own name, network, /tmp, /run and /dev/shm, and sees the rest of this machine's
files, as over NFS. Process ids are this machine's. The hosts hang on a switch of their own and
have no route elsewhere. Their `ssh` is a stand-in that reaches only them.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from . import procfs
from .waiting import DEADLINE_S

Words = Sequence[str | os.PathLike[str]]

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# The folders to keep are opened first, since the mounts may hide them.
HOST_SCRIPT = """
hostname "$1"
mount --bind "$2" /etc/hosts
shift 2
declare -A kept
for path; do exec {fd}<"$path"; kept[$path]=$fd; done
for own in /tmp /run /dev/shm; do
    mount -t tmpfs tmpfs $own
    for path; do
        [[ $path == $own/* ]] || continue
        mkdir -p "$path"
        mount --no-canonicalize --bind "/proc/self/fd/${kept[$path]}" "$path"
    done
done
"""

SWITCH_SCRIPT = """
ip link add switch up type bridge
nft -f - <<END
table bridge faults {
    set cut { type ifname; }
    chain forward {
        type filter hook forward priority 0;
        iifname @cut drop
        oifname @cut drop
    }
}
END
"""


def why_unavailable() -> str | None:
    """What keeps this machine from holding a bed, or None."""
    if os.geteuid() != 0:
        return "the test hosts need root"
    for tool in ("ip", "nft", "nsenter", "unshare"):
        if not shutil.which(tool, path=SYSTEM_PATH):
            return f"the test hosts need {tool}"
    if subprocess.run(["unshare", "-numi", "true"], stderr=subprocess.DEVNULL).returncode:
        return "the test hosts need namespaces, which this machine refuses"
    return None


class _Holder:
    """Keeps a set of namespaces. It ends with its standard input, so it cannot outlive us."""

    def __init__(self, script: str, *arguments: str | Path) -> None:
        self.process = subprocess.Popen(
            ["unshare", "-numi", "bash", "-ec", f"{script}\necho; exec cat", "holder", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": SYSTEM_PATH},
        )
        assert self.process.stdout
        if not self.process.stdout.readline():
            self.process.communicate()
            raise RuntimeError("cannot set up a test host; the cause is on standard error")
        self.network = procfs.network_namespace(self.process.pid)
        assert self.network not in (None, procfs.network_namespace(os.getpid()))
        # While this is open, no other namespace can be given the same number.
        self._pin = os.open(f"/proc/{self.process.pid}/ns/net", os.O_RDONLY)
        self.enter = ["nsenter", "-t", str(self.process.pid), "-n", "-u", "-m", "-i"]

    def run(self, script: str) -> str:
        command = [*self.enter, "sh", "-ec", script]
        return subprocess.check_output(command, env={"PATH": SYSTEM_PATH}, text=True)

    def processes(self) -> list[int]:
        return procfs.find(lambda pid: procfs.network_namespace(pid) == self.network)

    def close(self) -> None:
        procfs.kill_all(self.processes)
        self.process.communicate()
        os.close(self._pin)


class Bed:
    """Hosts named h1, h2, …

    `folder` is made, and holds the bed's own files. `visible` names the folders that every host
    must see although they may lie under /tmp. `env` is what a login on any host starts with.
    """

    def __init__(
        self,
        folder: Path,
        visible: Iterable[Path] = (),
        env: Mapping[str, str] | None = None,
        count: int = 3,
    ) -> None:
        self.hosts = [f"h{number}" for number in range(1, count + 1)]
        self.folder = folder.resolve()
        self.ssh = self.folder / "bin" / "ssh"
        self._visible = sorted({self.folder, *(path.resolve() for path in visible)})
        self._holders: dict[str, _Holder] = {}
        self._env = {host: self._login_env(env or {}) for host in self.hosts}

        self.ssh.parent.mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("ssh"), self.ssh)
        names = "".join(f"{self.address(host)} {host}\n" for host in self.hosts)
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        self._switch = _Holder(SWITCH_SCRIPT)
        try:
            for host in self.hosts:
                self.boot(host)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Bed":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the hosts, and everything that runs on them."""
        while self._holders:
            self._holders.popitem()[1].close()
        self._switch.close()

    def address(self, host: str) -> str:
        return f"10.77.0.{self.hosts.index(host) + 1}"

    def is_up(self, host: str) -> bool:
        return host in self._holders

    def set_env(self, host: str, **variables: str) -> None:
        """Adds to the environment of what starts on `host` from now on, also through ssh."""
        self._env[host].update(variables)
        self._write_login(host)

    def command(
        self, host: str, words: Words, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> list[str]:
        """A command line that runs `words` on `host`, as the same process."""
        variables = (f"{key}={value}" for key, value in {**self._env[host], **(env or {})}.items())
        enter = self._holders[host].enter
        return [*enter, "env", "-i", "-C", str(cwd or "/"), *variables, *map(str, words)]

    def run(
        self, host: str, words: Words, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> str:
        """Runs a command that must succeed, and returns its standard output."""
        command = self.command(host, words, env, cwd)
        return subprocess.check_output(
            command, stdin=subprocess.DEVNULL, text=True, timeout=DEADLINE_S
        )

    def processes(self, host: str) -> list[int]:
        holder = self._holders[host]
        return [pid for pid in holder.processes() if pid != holder.process.pid]

    def kill(self, host: str) -> None:
        """Kills all that runs on a host. Peers see its connections close, unless it is cut."""
        for state in ("enter", "cut"):
            (self.folder / f"{host}.{state}").unlink(missing_ok=True)
        self._holders.pop(host).close()

    def boot(self, host: str) -> None:
        """Brings a killed host back, empty and with a working link."""
        holder = _Holder(HOST_SCRIPT, host, self.folder / "hosts", *self._visible)
        self._holders[host] = holder
        # A fixed hardware address keeps the peers' ARP entries right across a boot.
        mac = f"02:00:00:00:00:{self.hosts.index(host) + 1:02x}"
        self._switch.run(f"""
            ip link delete {host} 2>/dev/null || true
            nft delete element bridge faults cut '{{ {host} }}' 2>/dev/null || true
            ip link add {host} type veth peer name eth0 address {mac} netns {holder.process.pid}
            ip link set {host} master switch up""")
        holder.run(f"""
            ip link set lo up
            ip link set eth0 addrgenmode none
            ip address add {self.address(host)}/24 dev eth0
            ip link set eth0 up""")
        self._write_login(host)

    def cut(self, host: str) -> None:
        """Silently drops every packet to and from a host. Its processes go on."""
        self._switch.run(f"nft add element bridge faults cut '{{ {host} }}'")
        (self.folder / f"{host}.enter").rename(self.folder / f"{host}.cut")

    def heal(self, host: str) -> None:
        self._switch.run(f"nft delete element bridge faults cut '{{ {host} }}'")
        (self.folder / f"{host}.cut").rename(self.folder / f"{host}.enter")

    def bytes_received(self, host: str) -> int:
        """What has crossed the link to a host since it booted."""
        return self._port_bytes(host, "tx")

    def bytes_sent(self, host: str) -> int:
        return self._port_bytes(host, "rx")

    def _port_bytes(self, host: str, direction: str) -> int:
        (port,) = json.loads(self._switch.run(f"ip -json -statistics link show {host}"))
        return int(port["stats64"][direction]["bytes"])

    def _login_env(self, env: Mapping[str, str]) -> dict[str, str]:
        return {
            "HOME": str(self.folder),
            **env,
            "PATH": f"{self.ssh.parent}:{env.get('PATH', SYSTEM_PATH)}",
            "OMPI_MCA_plm_rsh_agent": str(self.ssh),  # Open MPI 4
            "PRTE_MCA_plm_ssh_agent": str(self.ssh),  # Open MPI 5
        }

    def _write_login(self, host: str) -> None:
        state = "cut" if (self.folder / f"{host}.cut").exists() else "enter"
        (self.folder / f"{host}.{state}").write_text("\n".join(self.command(host, [])) + "\n")
