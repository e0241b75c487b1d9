"""The manual's examples run, and print what it says."""

import doctest
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from gradfit.model.options import FitOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.filterwarnings("ignore::gradfit.errors.ConvergenceWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if ">>>" in page.read_text("utf-8")], ids=lambda p: p.name)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testfile(str(page), False, optionflags=doctest.NORMALIZE_WHITESPACE, encoding="utf-8")
    assert result.attempted
    assert not result.failed


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_option_is_documented():
    page = (ROOT / "docs/options.md").read_text("utf-8")
    assert [field.name for field in fields(FitOptions) if f"`{field.name}`" not in page] == []


def example(*arguments):
    command = [sys.executable, "-X", "utf8", ROOT / "examples" / arguments[0], *arguments[1:]]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_the_golf_example_on_the_built_in_table():
    assert re.search(r"simulated.*Rate 0.1: 50 steps.*It converged", example("golf.py"), re.DOTALL)


def test_the_golf_example_on_the_textbook_table(reference):
    printed = example("golf.py", reference / "pga.csv")
    assert "51 steps, standardised slope -0.6046983166" in printed
    assert "411 steps, standardised slope -0.5976256382" in printed


def test_the_curve_example():
    printed = example("curve.py")
    assert "R² 0.989723  y = -2.43743 - 3.88638 * x + 0.974956 * x^2" in printed
    assert "Degree 4. It diverged" in printed
