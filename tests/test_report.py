"""The report, in headless Chromium."""

import shutil
from dataclasses import replace

import pytest
from conftest import GOAL
from playwright.sync_api import sync_playwright
from presets import TIERS

import gengoal
from gengoal.data.store import EpisodeStore
from gengoal.explore import loop
from gengoal.explore.folder import RunFolder
from gengoal.explore.report import Heading, write_report

MARKUP = "<img src=x onerror=alert(1)> & \"<b>é'"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("install Chromium to test the report")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def visit(browser):
    """Opens a report, and checks that it asked for nothing else and that the browser had no complaint."""

    def open_report(path):
        page, asked, said = browser.new_page(), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: said.append(message.text))
        page.goto(path.as_uri())
        assert (len([url for url in asked if not url.startswith("data:")]), said) == (1, [])
        return page

    return open_report


@pytest.mark.parametrize("full", TIERS)
def test_the_page_stands_alone_and_shows_the_run(visit, exploration, full, tmp_path):
    page, run = (
        visit(shutil.copy(exploration / "report.html", tmp_path / "copy.html")),
        RunFolder(EpisodeStore(exploration)),
    )
    counts = [int(text) for text in page.locator("#summary b").all_inner_texts()]
    assert counts[0] == gengoal.data_info(exploration).episodes
    assert counts[3] == sum(len(outcome.lost) for outcome in run.outcomes.values())
    assert page.locator("#learning polyline").count() == 3
    if full:  # A curve needs more than one round.
        assert page.locator("#learning polyline").first.bounding_box()["width"] > 200
    assert page.locator("#coverage path").count() == counts[0]
    assert page.locator("#trials tr").count() == 1 + len(run.verdicts)
    for section in ("#goals", "#failures"):
        assert page.eval_on_selector_all(f"{section} img", "all => all.map(each => each.naturalWidth)") == [112] * 24
    assert page.locator("meta[http-equiv=refresh]").count() == 0


def test_names_and_instructions_stay_text(visit, tmp_path):
    goal, out = shutil.copy(GOAL, tmp_path / f"{MARKUP}.png"), tmp_path / MARKUP
    page = visit(gengoal.explore.run("sim-widowx", 1, out, goal=goal).report)
    assert page.title() == page.inner_text("h1") == MARKUP
    assert f"{MARKUP}.png" in page.inner_text("#settings")

    run = RunFolder(EpisodeStore(out))
    episode, notes = run.store.dataset()[0], run.store.notes(0)
    run.store.path(0).unlink()
    run.store.write(0, replace(episode, instruction=MARKUP), notes)
    write_report(run, Heading("run", {}, 1))
    page = visit(out / "report.html")
    assert MARKUP in page.inner_text("#goals figcaption")
    assert page.locator("[onerror]").count() == 0


def test_it_is_refreshed_during_the_run(tmp_path, monkeypatch):
    pages = []

    def watch(folder, heading):
        write_report(folder, heading)
        pages.append((tmp_path / "report.html").read_text())

    monkeypatch.setattr(loop, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(loop, "write_report", watch)
    gengoal.explore.run("sim-widowx", 3, tmp_path)
    assert "1 of 3" in pages[0]
    assert "2 of 3" in pages[1]
    assert ['http-equiv="refresh"' in page for page in (pages[0], pages[-1])] == [True, False]
