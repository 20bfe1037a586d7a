"""A build directory, and a tree that is installed from it."""

import fcntl
import json
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


class Tree:
    """`prefix` lies in the build directory, so it is never the one that was configured."""

    def __init__(self, build: Path) -> None:
        self.source = SOURCE
        self.build = build.resolve()
        listed = json.loads((self.build / "meson-info/intro-buildoptions.json").read_text())
        options = {option["name"]: option["value"] for option in listed}
        self.sanitized = options["b_sanitize"] not in ("none", [], ["none"])
        self._destdir = self.build / "installed"
        self.prefix = self._destdir / options["prefix"].lstrip("/")
        self.bin = self.prefix / "bin"
        self.lib = self.prefix / options["libdir"]
        self.sum = self.build / "examples/sum"
        self.coexpress = self.build / "examples/coexpress/coexpress"

    def program(self, name: str) -> Path:
        """What tests/programs/NAME.c was built into."""
        return self.build / "tests/programs" / name

    def install(self, rebuild: bool = False) -> None:
        """Brings the installed tree up to date. Several processes may do so at once."""
        command = ["meson", "install", "--quiet", "--only-changed", "--destdir", str(self._destdir)]
        with open(self.build / "installed.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.run(
                command if rebuild else [*command, "--no-rebuild"], cwd=self.build, check=True
            )
