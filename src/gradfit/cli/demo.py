"""`gradfit demo`: the two textbook lessons, with their figures and reports."""

from pathlib import Path
from typing import Annotated

import typer

from gradfit.cli.terminal import show
from gradfit.errors import printable


def demo(
    output: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the lessons.")] = Path("gradfit-demo"),
) -> None:
    """Fit a line and a curve to simulated tables, and write their figures and reports."""
    from gradfit.pictures.folder import made_folder
    from gradfit.pictures.lessons import curve_lesson, golf_lesson

    for name, lesson in (("golf", golf_lesson), ("curve", curve_lesson)):
        with made_folder(output / name) as folder:
            show(f"{lesson(folder)}\n")
    pages = " and ".join(printable(output / name / "report.html") for name in ("golf", "curve"))
    show(f"Open {pages} in a browser.\nThe tables and figures are beside them.")
