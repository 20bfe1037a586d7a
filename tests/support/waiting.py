"""Waiting for a condition, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Generous, because only a failing test waits this long.
DEADLINE_S = 60.0


def wait_until(condition: Callable[[], T | None], what: str, timeout_s: float = DEADLINE_S) -> T:
    """Returns the first true value of `condition()`, or raises TimeoutError naming `what`."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.1)
    return value
