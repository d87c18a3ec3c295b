import json
import os
import shutil
import subprocess
import sys

import av
import pytest
from conftest import GOAL, START
from PIL import Image

import gengoal
from gengoal.sources import BUNDLE, BUNDLED

PLAN = ("plan", "--start", START, "--goal", GOAL)


def test_plan_replaces_the_strip_and_lists_its_subgoals(cli, tmp_path):
    (tmp_path / "plan.png").write_text("an older strip")
    status, out, _ = cli(*PLAN, "--json")
    assert (status, out["status"], len(out["subgoals"])) == (0, "ok", 4)
    assert all(0 < s["reachability"] <= 1 and Image.open(s["image"]).size == (256, 256) for s in out["subgoals"])
    assert Image.open(tmp_path / "plan.png").width > 6 * 256


def test_the_same_picture_twice_is_already_at_goal(cli):
    status, out, _ = cli("plan", "--start", START, "--goal", START, "--json")
    assert (status, out["status"], out["subgoals"]) == (0, "already_at_goal", [])


def test_plan_loads_no_simulator_trainer_or_downloader(tmp_path):
    script = "import sys, gengoal.cli as c; assert 'torch' not in sys.modules"
    script += "; c.main(sys.argv[1:]); print(*sys.modules)"
    out = subprocess.run(
        [sys.executable, "-c", script, *PLAN], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "ok: 4 stages" in out.stdout
    assert not {"mujoco", "lightning", "diffusers", "transformers", "huggingface_hub"} & set(out.stdout.split())


@pytest.mark.parametrize("goal", [(), ("--goal", GOAL)])
def test_run_films_the_example(cli, tmp_path, goal):
    status, out, _ = cli("run", "--robot", "sim-widowx", *goal)
    assert (status, out.split()[0]) == (0, "reached")
    with av.open(str(tmp_path / "run.mp4")) as video:
        assert sum(1 for _ in video.decode(video=0)) > 60


def test_eval_prints_each_task(cli):
    status, out, _ = cli("eval", "--robot", "sim-panda", "--episodes", 1, "--seed", 4, "--json")
    assert (status, out["seed"]) == (0, 4)
    assert out["success"] == pytest.approx(sum(task["success"] for task in out["tasks"].values()) / 9)
    assert sum(task["stages"] >= 3 for task in out["tasks"].values()) == 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("eval", "--robot", "ur5"), "sim-panda, sim-widowx"),
        (("eval", "--robot", "sim-panda", "--episodes", 0), "episodes"),
        (("eval", "--robot", "sim-panda", "--model", BUNDLED["sim-widowx"]), "rate_hz 5.0 against 10.0"),
        (("run", "--robot", "sim-panda", "--task", "juggle"), "put-away"),
        (("run", "--robot", "sim-panda", "--out", "run.txt"), ".mp4"),
        (("train", ".", "--out", "model", "--minutes", "nan"), "minutes"),
        ((*PLAN, "--model", "./absent"), "no model at"),
        ((*PLAN, "--seed", -1), "seed"),
        (("plan", "--start", START), "--goal"),
    ],
)
def test_a_bad_option_gets_one_line(refused, arguments, cause):
    assert cause in refused(*arguments)


def edit(**changes):
    return lambda data: json.dumps(json.loads(data) | changes).encode()


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.safetensors", lambda data: data[:5000], "checksum"),
        ("model.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        ("model.json", lambda data: data[:40], "model.json is damaged"),
        ("model.json", lambda data: b"[]", "model.json is damaged"),
        ("model.json", edit(format_version=99), "version 99"),
        ("model.json", edit(stride=2.5), "stride must be an integer, got 2.5"),
        ("model.json", edit(play="false"), "play must be true or false"),
        ("model.json", edit(strid=2), "unknown key 'strid'"),
        ("model.json", edit(camera={"width": 128.5, "height": 128}), "camera: width must be an integer"),
        ("model.json", edit(objects=3), "size mismatch"),
        ("model.json", edit(objects=10**9), "number of objects"),
    ],
)
def test_a_damaged_model_gets_one_line(refused, tmp_path, name, damage, cause):
    path = shutil.copytree(BUNDLED["sim-widowx"], tmp_path / "model") / name
    path.write_bytes(damage(path.read_bytes()))
    assert cause in refused(*PLAN, "--model", "model")


def test_a_saved_model_plans_alike_and_is_not_overwritten(agent, tmp_path):
    agent.save_pretrained(tmp_path)
    plan = agent.plan(START, GOAL)
    assert gengoal.Agent.from_pretrained(tmp_path).plan(START, GOAL).subgoals == plan.subgoals
    with pytest.raises(gengoal.InputError, match="already holds a model"):
        agent.save_pretrained(tmp_path)


def test_a_hub_id_fetches_only_model_files(monkeypatch):
    asked = []

    def download(repo_id, repo_type, allow_patterns):
        asked.append((repo_id, allow_patterns))
        return str(BUNDLED["sim-widowx"])

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert gengoal.Agent.from_pretrained("lab/drawer").plan(START, GOAL).status == "ok"
    assert asked == [("lab/drawer", ["*model.json", "*model.safetensors"])]


def test_the_bundled_weights_stay_small():
    assert sum(path.stat().st_size for path in BUNDLE.rglob("*")) < 15e6


def test_a_name_that_the_terminal_cannot_show_is_printed_escaped(write_npz, tmp_path):
    command = [sys.executable, "-m", "gengoal", "data", "show", write_npz(), "--out", "Zoë.png"]
    out = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert (out.returncode, out.stdout) == (0, b"wrote Zo\\xeb.png\n")
