"""A private cluster for one measure."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from .lab import Figures, Lab, MeasureError, Process, Words, finish, parse, start

TWO_RANKS = ("--ranks", 2)
SINGLE_RANK = ()

T = TypeVar("T")


@dataclass(frozen=True)
class Cluster:
    """Commands run in `folder`, which so holds the cluster directory and the named jobs."""

    lab: Lab
    folder: Path
    enter: Words = ()  # what goes before a command to run it on another host

    @property
    def directory(self) -> Path:
        return self.folder / "cluster"

    @property
    def env(self) -> dict[str, str]:
        return self.lab.env | {"INSPAN_DIR": str(self.directory)}

    def on(self, enter: Words) -> "Cluster":
        return replace(self, enter=enter)

    def start(self, *words: object) -> AbstractContextManager[Process]:
        return start([*self.enter, *words], self.env, self.folder)

    def run(self, *words: object) -> str:
        with self.start(*words) as process:
            return finish(process)

    def figures(self, program: str, *arguments: object) -> Figures:
        return parse(self.run(self.lab.program(program), *arguments))[0]

    def status(self) -> Any:
        return json.loads(self.run("inspan", "status", "--json"))

    def ranks(self) -> set[int]:
        status = self.status()
        return {rank["pid"] for rank in (status["broker"], *status["workers"])}

    def cores(self) -> int:
        return sum(worker["cores"] for worker in self.status()["workers"])

    @contextmanager
    def up(self, *options: object) -> Iterator["Cluster"]:
        self.run("inspan", "up", *options)
        try:
            yield self
        except BaseException:
            with suppress(MeasureError):  # the first error says more
                self.run("inspan", "down")
            raise
        self.run("inspan", "down")


@contextmanager
def fresh(lab: Lab) -> Iterator[Cluster]:
    """A cluster that is not up, in a folder that is removed afterwards."""
    with lab.folder() as folder:
        yield Cluster(lab, Path(folder))


def in_both_shapes(lab: Lab, measure: Callable[[Cluster], T]) -> tuple[T, T]:
    """Measures with broker and worker in separate ranks, and then in a single one."""

    def in_shape(options: Words) -> T:
        with fresh(lab) as cluster, cluster.up(*options):
            return measure(cluster)

    return in_shape(TWO_RANKS), in_shape(SINGLE_RANK)


def medians(lab: Lab, once: Callable[[Cluster], float]) -> tuple[float, float]:
    return in_both_shapes(lab, lambda cluster: lab.median(lambda: once(cluster)))
