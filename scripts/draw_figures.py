"""Redraws the example pair and the README's pictures from the bundled WidowX models. It needs Chromium."""

import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import gengoal
from gengoal.robots import make_robot
from gengoal.robots.sim.tasks import DEFAULT_TASK
from gengoal.robots.sim.trials import stage_trial

ROOT = Path(__file__).parent.parent
ROBOT, SIZE = "sim-widowx", 384


def draw_report() -> None:
    report = gengoal.explore.run(ROBOT, 500, ROOT / "runs/night", scene="kitchen", progress=True).report
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_page(viewport={"width": 1120, "height": 1000})
        page.goto(report.absolute().as_uri())
        height = page.locator("#failures").bounding_box()["y"] - 8
        page.screenshot(
            path=ROOT / "docs/report.png", clip={"x": 0, "y": 0, "width": 1120, "height": height}, full_page=True
        )


if __name__ == "__main__":
    robot, start, goal = make_robot(ROBOT), ROOT / "examples/start.png", ROOT / "examples/goal.png"
    Image.fromarray(stage_trial(robot, DEFAULT_TASK, seed=0, size=SIZE).goal_image).save(goal)
    Image.fromarray(robot.render(SIZE)).save(start)
    gengoal.Agent.from_pretrained().plan(start, goal).save(ROOT / "docs/plan.png")
    gengoal.predict(start, "open the drawer, then put the mushroom in it", out=ROOT / "docs/video.gif")
    print(gengoal.run(ROBOT, out=ROOT / "docs/run.gif"))
    draw_report()
