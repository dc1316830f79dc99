"""The report's plots, as SVG."""

import base64
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from dglwa.nn.weighting.activation import Activation
from dglwa.storage.state import RunState

Runs = dict[str, RunState]

_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Plot(NamedTuple):
    title: str
    fill: Callable[..., None]
    meaning: str  # for a reader who knows none of the terms


def draw(plot: Plot, subject: Any) -> str | None:
    """A data URL, or None if there is nothing to plot. In an image no label can be markup."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((4.4, 3), layout="constrained")
        axes = figure.subplots()
        plot.fill(axes, subject)
        if not axes.has_data():
            return None
        if len(axes.get_legend_handles_labels()[1]) > 1:
            axes.legend(frameon=False)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _curve(axes: Any, runs: Runs, metric: str, label: str) -> None:
    for name, run in runs.items():
        if points := [(row["epoch"], row[metric]) for row in run.history if metric in row]:
            axes.plot(
                *zip(*points, strict=True), marker="." if len(points) < 40 else "", label=name
            )
    axes.set(xlabel="epoch", ylabel=label)


def loss(axes: Any, runs: Runs) -> None:
    _curve(axes, runs, "loss", "mean loss")


def validation(axes: Any, runs: Runs) -> None:
    _curve(axes, runs, "wa_mrr", "WaMRR")


def calibration(axes: Any, runs: Runs) -> None:
    for name, run in runs.items():
        if found := run.metrics.get("test", {}).get("calibration"):
            axes.plot(
                *zip(*((b["stated"], b["observed"]) for b in found["bins"]), strict=True),
                marker="o",
                label=name,
            )
    if axes.has_data():
        axes.plot([0, 1], [0, 1], ":", color="grey", label="ideal")
    axes.set(xlabel="stated probability", ylabel="share that is true")


def bands(axes: Any, run: RunState) -> None:
    test = run.metrics.get("test", {})
    reports = {"embedding": test, "predictions": test.get("blend", {})}
    for shift, (name, report) in zip((-0.2, 0.2), reports.items(), strict=True):
        if found := report.get("bands"):
            axes.bar(
                np.arange(len(found)) + shift, [band["mrr"] for band in found], 0.4, label=name
            )
            axes.set_xticks(
                range(len(found)), [f"{b['low']:.3g}\nto {b['high']:.3g}" for b in found]
            )
    axes.set(xlabel="weight", ylabel="test MRR")
    axes.margins(y=0.25)


def _bins(weight: np.ndarray) -> np.ndarray:
    return np.histogram_bin_edges(weight.astype(float), 40)


def distribution(axes: Any, run: RunState) -> None:
    weight = run.flat.train.weight
    axes.hist(weight, _bins(weight), log=bool(weight.max() > 20 * np.median(weight)))
    axes.set(xlabel="weight", ylabel="training triples")


def rule_weights(axes: Any, run: RunState) -> None:
    if (weight := run.start.rule_weight) is not None:
        axes.hist(weight, _bins(weight), log=True)
    axes.set(xlabel="weight used in training", ylabel="training triples")


def degree(axes: Any, run: RunState) -> None:
    train = run.flat.train
    degrees = train.degrees(run.flat.schema)
    some = train.sample(500_000, 0)
    mean = np.log10((degrees[some.head] + degrees[some.tail]) / 2)
    image = axes.hist2d(
        some.weight, mean, [_bins(some.weight), 30], norm=LogNorm(), rasterized=True
    )[3]
    axes.figure.colorbar(image, label="training triples")
    axes.set(xlabel="weight", ylabel="log10 of the ends' mean degree")


def hits(axes: Any, run: RunState) -> None:
    if run.test_ranks is not None:
        weight = np.tile(run.start.held_out.triples("test").weight, 2)
        axes.hist(weight, _bins(weight), color="lightgrey", label="all test queries")
        axes.hist(weight[run.test_ranks <= 1], _bins(weight), label="ranked first")
    axes.set(xlabel="weight", ylabel="queries")


def activations(axes: Any, run: RunState) -> None:
    w = np.linspace(0, 1, 50)
    used: dict[str, Activation] = {"evaluation": run.config.evaluation}
    if run.config.weighting in ("sample", "waext", "rw"):
        used["training"] = run.config
    for name, activation in used.items():
        for epoch in (1, 10, 100) if activation.activation == "dynamic" else (1,):
            label = (
                f"{name}, epoch {epoch}"
                if activation.activation == "dynamic"
                else f"{name}: {activation.formula()}"
            )
            axes.plot(w, activation.g(w, epoch), "--" if name == "training" else "-", label=label)
    axes.plot(w, w, ":", color="grey", label="w")
    axes.set(xlabel="scaled weight", ylabel="g(w)")


ACROSS_RUNS = [
    Plot(
        "Calibration on test",
        calibration,
        "Whether the probabilities can be taken at their word. On the dotted line, facts are true "
        "as often as the run says. Points with few facts behind them stray far from it.",
    ),
    Plot(
        "Training loss",
        loss,
        "The model's error on the facts that it learns from, after each pass over them, or epoch. "
        "It should fall and level off.",
    ),
    Plot(
        "Validation",
        validation,
        "How well the model finds facts that it does not learn from. The best epoch is kept.",
    ),
]
OF_RULE_WEIGHTS = [
    Plot(
        "Rule-supported weights",
        rule_weights,
        "The weights that training took from how strongly the rules support each fact.",
    )
]
OF_WEIGHTS = [
    Plot("Accuracy by weight band", bands, "Whether heavy facts are easier to find than light."),
    Plot(
        "Weights of Hits@1 triples",
        hits,
        "The weights of all the test facts, and of those that the model alone put first.",
    ),
    Plot("Weight distribution", distribution, "How many of the training facts have each weight."),
    Plot(
        "Weight against degree",
        degree,
        "Whether well-connected entities have heavier facts. Degree is an entity's count of links.",
    ),
    Plot(
        "Activation",
        activations,
        "How much a fact of each weight counts, in training and in the weight-aware figures.",
    ),
]
