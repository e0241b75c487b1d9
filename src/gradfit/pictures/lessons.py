"""The lessons of `gradfit demo`. Each writes its table, figures and report into a folder, and returns its text."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from gradfit.data.lessons import simulated_curve, simulated_golf, true_curve
from gradfit.data.output import replacing
from gradfit.errors import ConvergenceWarning
from gradfit.maths.types import Array
from gradfit.model.fitting import fit
from gradfit.pictures import drawing, figures
from gradfit.pictures.folder import write_figure, write_plots
from gradfit.pictures.report import report


def golf_lesson(folder: Path) -> str:
    """What the learning rate does."""
    table = _write_table(simulated_golf(), folder / "simulated_golf.csv")
    answer = fit(table)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # going wrong is the lesson
        runs = [fit(table, learning_rate=rate, max_iter=150) for rate in (0.01, 0.1, 1.0, 1.9, 2.05)]
    write_plots(answer, folder)
    write_figure(folder / "rates.png", partial(figures.history, runs), drawing.PAIR)
    report(answer, folder / "report.html", title="Accuracy against distance, for simulated golfers")
    verdicts = "\n".join(f"  {run.learning_rate:<5g} {run.diagnosis}" for run in runs)
    return f"Lesson 1: a line through 197 simulated golfers\n\n{answer}\n\nPlain descent, by learning rate:\n{verdicts}"


def curve_lesson(folder: Path) -> str:
    """What too low and too high a degree do."""
    table = _write_table(simulated_curve(), folder / "simulated_curve.csv")
    answer = fit(table, degree="auto")

    def compare(pair: list[Axes]) -> None:
        for degree, ax in zip((1, 4), pair, strict=True):
            figures.fit(fit(table, degree=degree), ax, true_curve=true_curve, x_range=(-1, 8), bands=False)

    write_plots(answer, folder, true_curve=true_curve, x_range=(-1, 8))
    write_figure(folder / "wrong_degrees.png", compare, drawing.PAIR)
    report(answer, folder / "report.html", title="A curve through nine simulated points", true_curve=true_curve)
    return f"Lesson 2: a curve through nine simulated points near y = x^2 - 4x - 3\n\n{answer}"


def _write_table(columns: dict[str, Array], path: Path) -> Path:
    with replacing(path) as scratch:
        np.savetxt(scratch, np.column_stack(list(columns.values())), "%s", ",", header=",".join(columns), comments="")
    return path
