"""A child process whose output goes to files, so that it never blocks and can be read any time."""

import json
import subprocess
from pathlib import Path
from typing import Any

from .waiting import DEADLINE_S, wait_until


class Process:
    """`popen` takes what subprocess.Popen does; a stream that is given there is not recorded."""

    def __init__(self, command: list[str], title: str, files: Path, **popen: Any) -> None:
        self.title = title
        self._stdout = files.with_suffix(".stdout")
        self._stderr = files.with_suffix(".stderr")
        with open(self._stdout, "wb") as stdout, open(self._stderr, "wb") as stderr:
            defaults: dict[str, Any] = {
                "stdin": subprocess.DEVNULL,
                "stdout": stdout,
                "stderr": stderr,
                "start_new_session": True,
            }
            self.popen: subprocess.Popen[bytes] = subprocess.Popen(command, **defaults | popen)
        self.pid = self.popen.pid

    def __repr__(self) -> str:
        return (
            f"`{self.title}` (status {self.returncode})\n"
            f"stdout: {self.stdout[-2000:]!a}\nstderr: {self.stderr[-4000:]}"
        )

    @property
    def returncode(self) -> int | None:
        """None while it runs; -N if signal N ended it."""
        return self.popen.poll()

    @property
    def stdout_bytes(self) -> bytes:
        return self._stdout.read_bytes()

    @property
    def stdout(self) -> str:
        """All that it has written so far."""
        return self.stdout_bytes.decode(errors="surrogateescape")

    @property
    def stderr(self) -> str:
        return self._stderr.read_bytes().decode(errors="backslashreplace")

    def json(self) -> Any:
        return json.loads(self.stdout)

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def wait(self, status: int | None = 0, timeout_s: float = DEADLINE_S) -> "Process":
        """Waits for its end, which must be with `status` unless that is None."""
        try:
            self.popen.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"waited {timeout_s:g} s for {self!r}") from None
        if status not in (None, self.returncode):
            raise AssertionError(f"expected status {status} of {self!r}")
        return self

    def wait_for_output(self, text: str, timeout_s: float = DEADLINE_S) -> None:
        """Waits for `text` on either stream; fails at once if the process ends without it."""

        def seen() -> bool:
            ended = self.returncode is not None
            found = text in self.stdout or text in self.stderr
            if ended and not found:
                raise AssertionError(f"no {text!r} from {self!r}")
            return found

        wait_until(seen, f"{text!r} from `{self.title}`", timeout_s)
