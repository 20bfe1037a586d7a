"""Figures, their targets, and the table that shows them."""

import operator
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}

Verdict = Literal["holds", "misses", "failed", "no baseline", ""]


@dataclass(frozen=True)
class Target:
    comparison: Literal[">=", "<=", "<"]
    bound: float
    of_ratio: bool = False

    def __str__(self) -> str:
        return f"{self.comparison} {self.bound:g}{'x' if self.of_ratio else ''}"


@dataclass(frozen=True)
class Baseline:
    """`figure` is None if the peer is not installed."""

    figure: float | None
    source: str


@dataclass(frozen=True)
class Row:
    """`figure` is what the target applies to; `single_rank` is only shown beside it."""

    what: str
    unit: str = ""
    figure: float | None = None
    single_rank: float | None = None
    baseline: Baseline | None = None
    target: Target | None = None
    error: str | None = None

    @property
    def ratio(self) -> float | None:
        if self.figure is None or not self.baseline or not self.baseline.figure:
            return None
        return self.figure / self.baseline.figure

    @property
    def verdict(self) -> Verdict:
        if self.error:
            return "failed"
        if not self.target:
            return ""
        value = self.ratio if self.target.of_ratio else self.figure
        if value is None:
            return "no baseline"
        holds = COMPARISONS[self.target.comparison](value, self.target.bound)
        return "holds" if holds else "misses"

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {"ratio": self.ratio, "verdict": self.verdict}


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cells(row: Row) -> list[str]:
    baseline = row.baseline or Baseline(None, "")
    figures = map(_number, (row.figure, row.single_rank, baseline.figure, row.ratio))
    return [row.what, row.unit, *figures, str(row.target or ""), row.verdict, baseline.source]


def table(rows: Sequence[Row]) -> str:
    """Markdown that also reads well in a terminal, and then the errors."""
    head = ["measure", "unit", "figure", "single rank", "baseline", "ratio", "target"]
    head += ["verdict", "the baseline is"]
    body = [_cells(row) for row in rows]
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
    lines = [
        f"| {' | '.join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))} |"
        for line in (head, ["-" * width for width in widths], *body)
    ]
    return "\n".join(lines + [f"\n{row.what} failed: {row.error}" for row in rows if row.error])
