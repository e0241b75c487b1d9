"""Makes the README's pictures from the simulated golf table: python docs/make_images.py"""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

import gradfit
from gradfit.data.lessons import simulated_golf

FOLDER = Path(__file__).parent / "images"
TITLE = "Simulated golfers."


def main() -> None:
    golf = simulated_golf()
    # Standardised columns give a round bowl and a straight path. In these units the valley has a shape to show.
    table = pl.DataFrame({"(yards − 275) / 10": (golf["distance"] - 275) / 10, "accuracy": golf["accuracy"]})
    walk = {"scale": False, "start": [52, -6], "tol": 1e-3}
    plain = gradfit.fit(table, learning_rate=0.7, **walk)
    heavy_ball = gradfit.fit(table, optimizer="momentum", learning_rate=0.1, momentum=0.75, **walk)

    FOLDER.mkdir(exist_ok=True)
    figure = Figure((13.5, 4.5), layout="constrained")
    figure.suptitle(TITLE, x=0.004, ha="left", fontsize=10, color="#66707A")
    gradfit.plot.fit(gradfit.fit(table), figure.add_subplot(131))
    gradfit.plot.contour([plain, heavy_ball], figure.add_subplot(132))
    gradfit.plot.surface(plain, figure.add_subplot(133, projection="3d"))
    figure.savefig(FOLDER / "descent.png", dpi=130)
    gradfit.plot.animate(plain, FOLDER / "descent.gif", title=TITLE)


if __name__ == "__main__":
    main()
