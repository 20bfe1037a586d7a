"""`inspan scale`, as a child that lives as long as its executor."""

import os
import subprocess
import threading
from collections import deque

from . import _errors, _job, _native
from ._terms import Scale

# It says this once its broker is up, and knows that workers may yet come.
_READY = "scaling the cluster"


class Scaler:
    def __init__(self, scale: Scale, directory: str) -> None:
        words = [_native.command(), "scale", "--max", str(scale.max), "--parent", str(os.getpid())]
        words += ["--dir", directory] if directory else []
        # In a session of its own, Ctrl-C in a notebook does not cost the allocations.
        self._process = subprocess.Popen(
            [*words, *scale.options, "--", *scale.sbatch],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        self._said: deque[str] = deque(maxlen=5)
        self._ended = False
        self._settled = threading.Event()
        threading.Thread(target=self._listen, name="inspan scale", daemon=True).start()
        try:
            self._settled.wait()
            self.check()
        except BaseException:
            self.stop()
            raise

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._said.append(line)
                _job.show(line)
                if _READY in line:
                    self._settled.set()
        self._ended = True
        self._settled.set()

    def check(self) -> None:
        if self._ended:
            message = f"`inspan scale` has ended: {''.join(self._said).strip()}"
            raise _errors.from_code(_errors.ENOCLUSTER, message)

    def stop(self) -> None:
        """It cancels what it has queued, and stops the broker if it started it."""
        self._process.terminate()
        self._process.wait()
