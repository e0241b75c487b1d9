"""The report in headless Chromium, opened as a local file. A console error or a request fails the test."""

import os
import shutil

import numpy as np
import pytest

import gradfit

FLAGS = [
    "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
    "--no-first-run",
    "--enable-unsafe-swiftshader",  # WebGL on a machine with no graphics card
]  # fmt: skip
PANELS = ("view", "contour", "surface", "cost", "gap")


@pytest.fixture(scope="module")
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def open_report(chromium, example, tmp_path):
    context, faults = chromium.new_context(offline=True), []

    def opened(name, width=1280, script=""):
        address = gradfit.report(example(name), tmp_path / "report.html").as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.add_init_script(script)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url != address and faults.append(request.url))
        page.goto(address)
        settle(page)
        return page

    yield opened
    context.close()
    assert faults == []


def settle(page):
    page.wait_for_selector("#descent[aria-busy=false]")


def traces(page, panel):
    settle(page)
    return page.eval_on_selector(
        f"#{panel} .plot",
        """plot => {
            const plain = (values) => values?.length === undefined ? values : Array.from(values, plain);
            return plot.data.map(({x, y, z}) => ({x: plain(x), y: plain(y), z: plain(z)}));
        }""",
    )


def shown(page):
    """What each part of the descent shows, in a form that can be compared."""
    drawn = {panel: repr(traces(page, panel)) for panel in PANELS}
    return drawn | {part: page.inner_text(f"#{part}") for part in ("update", "diagnosis")}


def unchanged_by(page, action):
    before = shown(page)
    action()
    return {part for part, now in shown(page).items() if now == before[part]}


def test_it_opens_on_the_answer_and_on_plain_descent(open_report, example, golf):
    page = open_report("line")
    assert page.inner_text(".equation") == example("line").equation()
    assert (page.input_value("#optimizer"), page.inner_text("#rate-value")) == ("gd", "0.1")
    slope, intercept = np.polyfit(*golf.to_numpy().T, 1)
    for panel in ("answer-0", "view"):
        line = traces(page, panel)[-1]
        np.testing.assert_allclose(line["y"], intercept + slope * np.array(line["x"]), atol=0.02)

    page.check("#raw")
    page.fill("#time", "0")
    settle(page)
    assert "off the chart" in page.inner_text("#view .note")  # the line starts at 0, far below the rows
    for panel in ("contour", "surface"):
        grid = traces(page, panel)[0]
        row, column = np.unravel_index(np.argmin(grid["z"]), np.shape(grid["z"]))
        np.testing.assert_allclose([grid["x"][column], grid["y"][row]], [intercept, slope], rtol=1e-5)


def test_it_opens_on_the_users_own_run(open_report, example):
    page = open_report("diverged")
    assert page.inner_text("#rate-value") == "2.1 (yours)"
    assert page.inner_text("#diagnosis") == example("diverged").diagnosis
    np.testing.assert_allclose(traces(page, "cost")[2]["y"], example("diverged").history.cost, rtol=1e-6)


@pytest.mark.parametrize("name", ["polynomial", "columns", "boundary"])
def test_each_control_changes_the_view(open_report, name):
    page = open_report(name)
    assert unchanged_by(page, lambda: page.fill("#time", "2")) == {"diagnosis"}
    assert unchanged_by(page, lambda: page.click("#forward")) == {"diagnosis"}
    assert unchanged_by(page, lambda: page.fill("#rate", "0")) <= {"view"}  # a boundary turns little at first
    assert unchanged_by(page, lambda: page.select_option("#optimizer", "adam")) == set()
    assert unchanged_by(page, lambda: page.check("#raw")) == set()
    assert unchanged_by(page, lambda: page.check("#race")) == {"view", "update"}
    assert page.locator("#standings li").count() == 7


def test_the_keyboard_reaches_every_control(open_report):
    page = open_report("line")
    page.focus("#optimizer")
    reached = []
    for _ in range(8):
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.id"))
    assert reached == ["race", "rate", "scaled", "play", "back", "forward", "time", "turn"]

    page.press("#rate", "Home")
    assert "too small" in page.inner_text("#diagnosis")
    page.press("#rate", "End")
    assert "diverged" in page.inner_text("#diagnosis")
    page.press("#optimizer", "End")
    assert "lbfgs" in page.inner_text("#diagnosis")
    assert page.is_disabled("#rate")

    settle(page)
    before = page.locator("#surface .plot").screenshot()
    page.press("#turn", "End")
    # The camera glides, so the picture changes some frames after the page has settled.
    assert any(page.locator("#surface .plot").screenshot() != before for _ in range(100))


def test_play_runs_the_timeline_and_pause_holds_it(open_report):
    page = open_report("line")
    page.click("#play")
    page.wait_for_function("() => document.querySelector('#time').valueAsNumber >= 2")
    page.click("#play")
    frame = int(page.input_value("#time"))
    page.wait_for_timeout(400)
    page.click("#back")
    assert (int(page.input_value("#time")), page.inner_text("#play")) == (frame - 1, "Play")


def test_names_stay_text_and_the_page_fits_a_phone(open_report, example):
    page, schema = open_report("markup", width=360), example("markup").schema
    assert page.inner_text("h1") == f"A fit of {schema.target.name}"
    assert page.text_content("#view .xtitle") == schema.features[0].name
    assert page.text_content("#view .ytitle") == schema.target.name
    assert schema.features[0].name in page.inner_text("#update")
    in_3d = page.eval_on_selector("#surface .plot", "plot => plot.layout.scene.yaxis.title.text")
    assert in_3d == schema.features[0].name.replace("<", "<\u200b")
    assert page.locator("b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_one_coefficient_has_no_surface(open_report):
    page = open_report("no intercept")
    assert page.is_hidden("#surface")
    assert page.inner_text("#contour h3") == "The cost along one coefficient"


def test_a_penalised_fit_offers_only_what_the_library_can_run(open_report):
    page = open_report("penalised")
    assert page.locator("#optimizer option").all_inner_texts() == ["gd", "nesterov"]
    assert page.is_disabled("#raw")


def test_without_webgl_the_rest_still_works(open_report):
    page = open_report("probability", script="HTMLCanvasElement.prototype.getContext = () => null")
    assert "no WebGL" in page.inner_text("#surface")
    before = traces(page, "view")
    page.fill("#time", "0")
    assert traces(page, "view") != before
    np.testing.assert_allclose(traces(page, "view")[-1]["y"], 0.5, atol=1e-3)
