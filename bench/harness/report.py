"""Medians, spread and ratios, as a table, as JSON and as a chart."""

import math
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from stage import Sample
from table import LESS_IS_BETTER, Row


@dataclass(frozen=True)
class Summary:
    median: float
    low: float
    high: float
    cpu_us: float | None
    samples: list[float]

    @staticmethod
    def of(samples: list[Sample]) -> "Summary":
        values = [sample.value for sample in samples]
        costs = [sample.cpu_us for sample in samples if sample.cpu_us is not None]
        return Summary(statistics.median(values), min(values), max(values),
                       statistics.median(costs) if costs else None, values)

    def __str__(self) -> str:
        return f"{brief(self.median)} ({brief(self.low)}–{brief(self.high)})"


@dataclass(frozen=True)
class Result:
    row: Row
    ours: Summary
    peer: Summary | None

    @property
    def ratio(self) -> float | None:
        return self.ours.median / self.peer.median if self.peer else None

    @property
    def met(self) -> bool | None:
        sign = -1 if self.row.unit in LESS_IS_BETTER else 1
        checks = [sign * figure >= sign * target for figure, target in
                  ((self.ratio, self.row.ratio), (self.ours.median, self.row.limit))
                  if figure is not None and target is not None]
        return all(checks) if checks else None


def brief(value: float) -> str:
    """To three figures."""
    for scale, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= max(scale, 1e4):
            return f"{brief(value / scale)} {suffix}"
    places = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{round(value, places):,.{min(max(places, 0), 3)}f}"


def as_table(results: list[Result]) -> str:
    lines = [["Work", "rdmarpc", "Beside", "Its figure", "Ratio", "CPU µs a call"],
             ["---"] * 6]
    for result in results:
        row = result.row
        costs = [side.cpu_us for side in (result.ours, result.peer) if side and side.cpu_us]
        lines.append([f"{row.work}, in {'µs' if row.unit == 'us' else row.unit}", str(result.ours),
                      row.peer.name if row.peer else "", str(result.peer or ""),
                      f"{result.ratio:.2f}x" if result.ratio else "",
                      " / ".join(map(brief, costs))])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_objects(results: list[Result]) -> list[dict[str, object]]:
    return [{"key": result.row.key, "work": result.row.work, "unit": result.row.unit,
             "rdmarpc": asdict(result.ours),
             "peer": {"name": result.row.peer.name, **asdict(result.peer)}
             if result.row.peer and result.peer else None,
             "ratio": result.ratio, "target_ratio": result.row.ratio,
             "target_limit": result.row.limit, "met": result.met} for result in results]


def draw_chart(results: list[Result], path: Path) -> None:
    """Shows each comparison as a speed, so that longer is better for latencies too."""
    import matplotlib  # Here, since it takes long to load in the guest.
    from matplotlib.figure import Figure

    def speed(row: Row, ratio: float) -> float:
        return 1 / ratio if row.unit in LESS_IS_BETTER else ratio

    bars = [(f"{each.row.work} / {each.row.peer.name}", speed(each.row, each.ratio))
            for each in reversed(results)
            if each.row.peer and each.ratio and each.row.ratio and not each.row.limit]
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rdmarpc", "font.size": 9})
    figure = Figure(figsize=(9, 1 + len(bars) / 4), layout="constrained")
    axes = figure.subplots()
    for place, (_, ratio) in enumerate(bars):
        axes.barh(place, ratio - 1, left=1, color="#2b7bba" if ratio >= 1 else "#d9822b")
        axes.text(max(ratio, 1) * 1.03, place, f"{ratio:.2f}", va="center")
    axes.set_yticks(range(len(bars)), [name for name, *_ in bars])
    axes.set_xscale("log")
    axes.minorticks_off()
    ticks = [0.5, 1, 2, 5, 10, 20]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.margins(x=0.1, y=0.01)
    axes.set_xlabel("rdmarpc's speed over the peer's")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
