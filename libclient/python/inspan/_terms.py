"""What users say about their calls, and what a call can learn of its lane."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypedDict

from . import _native

_MOST = 2**31 - 1


def check_count(name: str, value: int, least: int = 0, most: int = _MOST) -> None:
    if not isinstance(value, int):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} is {value}, and must lie between {least} and {most}")


@dataclass(frozen=True)
class Needs:
    """What each call needs. `memory` is in bytes; `within` is a level such as "numa"."""

    cores: int = 1
    gpus: float = 0
    memory: int = 0
    within: str | None = None

    def __post_init__(self) -> None:
        check_count("cores", self.cores, 1)
        check_count("memory", self.memory, 0, 2**63)


@dataclass(frozen=True)
class Scale:
    """Up to `max` allocations from the batch queue: `inspan scale --max MAX OPTIONS -- SBATCH`."""

    max: int
    sbatch: Sequence[str] = ()
    options: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_count("max", self.max, 1)
        if isinstance(self.sbatch, str) or isinstance(self.options, str):
            raise TypeError("sbatch and options are lists of words, such as ['--time=1:00:00']")


class Options(TypedDict, total=False):
    """The fields of Terms, as keywords."""

    needs: Needs | Sequence[Needs]
    gpu: Callable[..., Any] | None
    retries: int
    call_timeout: float | None
    priority: int


@dataclass(frozen=True)
class Terms:
    needs: Needs | Sequence[Needs] = Needs()
    gpu: Callable[..., Any] | None = None
    retries: int = 0
    call_timeout: float | None = None
    priority: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.needs, Needs):
            if not self.needs or not all(isinstance(needs, Needs) for needs in self.needs):
                raise TypeError(f"needs must be inspan.Needs or a list of them, not {self.needs!r}")
            object.__setattr__(self, "needs", tuple(self.needs))
        if self.gpu is not None and not callable(self.gpu):
            raise TypeError("gpu is the function for GPU lanes; to ask for a device, give needs")
        check_count("retries", self.retries)
        check_count("priority", self.priority, -_MOST)
        if self.call_timeout is not None and not 0 < self.call_timeout <= _MOST:
            raise ValueError(f"call_timeout is {self.call_timeout}, and must be positive seconds")

    @property
    def timeout_ms(self) -> int:
        return math.ceil(1000 * (self.call_timeout or 0))

    @property
    def alternatives(self) -> Sequence[Needs]:
        """With a GPU variant, CPU lanes get the same needs without a device."""
        if not isinstance(self.needs, Needs):
            return self.needs
        if self.gpu is None:
            return [self.needs]
        return [replace(self.needs, gpus=0), replace(self.needs, gpus=self.needs.gpus or 1)]


class Task(NamedTuple):
    """`position` counts the calls of a map, and `attempt` the retries, both from 0."""

    position: int
    attempt: int
    cores: int
    gpus: int
    variant: int


def current_task() -> Task:
    """The call that is running in this process, and its lane."""
    return Task(*_native.task())
