"""Gymnasium environments as robots, and gengoal's scenes as environments."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toy import REST, Toy

import gengoal
import gengoal.envs


class ToyEnv(gymnasium.Env):
    """`fault` names what it gets wrong."""

    def __init__(self, fault=None):
        self.fault, self.done = fault, True
        self.observation_space = gymnasium.spaces.Box(0, 255, (64, 64, 3), np.uint8)
        self.action_space = {
            "size": gymnasium.spaces.Box(-1, 1, (7,)),
            "discrete": gymnasium.spaces.Discrete(3),
        }.get(fault, gymnasium.spaces.Box(REST - 1, REST + 1))

    def seen(self):
        return self.toy.hand if self.fault == "states" else {"pixels": self.toy.image(), "agent_pos": self.toy.hand}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.toy, self.goal, self.steps, self.done = Toy(self.np_random), Toy(self.np_random), 0, False
        self.goal.hand = np.array([60.0, 10.0])
        goals = {"no-goal": {}, "goal-state": {"goal": self.goal.squares}}
        return self.seen(), goals.get(self.fault, {"goal": self.goal.image()})

    def step(self, action):
        assert not self.done
        assert self.action_space.contains(action)
        self.toy.step(action)
        self.steps += 1
        success = np.linalg.norm(self.toy.squares - self.goal.squares, axis=1).max() < 3
        self.done = success or (self.fault == "brief" and self.steps >= 12)
        return self.seen(), 0.0, self.done, False, {} if self.fault == "silent" else {"is_success": success}


for _fault in (None, "size", "discrete", "states", "no-goal", "goal-state", "silent", "brief"):
    gymnasium.register(f"toy/{_fault or 'Sound'}-v0", ToyEnv, max_episode_steps=150, kwargs={"fault": _fault})


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", ["PandaBench", "WidowXKitchen", "WidowXRandom"])
def test_our_scenes_pass_gymnasiums_checker(name):
    check_env(gymnasium.make(f"gengoal/{name}-v0").unwrapped)


def test_our_scenes_are_scored_through_gymnasium_with_their_bundled_model(cli):
    robot = "gym:gengoal/WidowXBench-v0"
    status, result, _ = cli("eval", "--robot", robot, "--episodes", 2, "--task", "put-away", "--json")
    assert (status, result["success"], result["tasks"]["put-away"]["stages"]) == (0, 1, 3)
    assert gengoal.evaluate(robot, episodes=1, planner="random", tasks=["take-out"]).success == 0


@pytest.mark.slow
def test_another_environment_is_scored_and_filmed(toy_model, cli, tmp_path):
    assert gengoal.evaluate("gym:toy/Sound-v0", toy_model, episodes=10).success >= 0.8
    assert gengoal.evaluate("gym:toy/Sound-v0", episodes=5, planner="random").success == 0
    assert gengoal.evaluate("gym:toy/brief-v0", toy_model, episodes=3).success == 0
    status, out, _ = cli("run", "--robot", "gym:toy/Sound-v0", "--model", toy_model, "--out", "run.gif")
    assert (status, "confirms the goal" in out, (tmp_path / "run.gif").exists()) == (0, True, True)


def test_exploration_resets_an_environment_that_ends_its_episodes(tiny_model, tmp_path):
    result = gengoal.explore.run("gym:toy/brief-v0", 4, tmp_path / "run", model=tiny_model)
    assert result.lost >= 2
    assert max(map(len, gengoal.load_episodes(tmp_path / "run"))) == 12


@pytest.mark.parametrize("command", [("eval",), ("run",), ("explore", "--episodes", 1, "--out", "run")])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("size", "size 3 against 7"),
        ("no-goal", "gives no goal image"),
        ("goal-state", "float64 (2, 2)"),
        ("states", "shows float64 (2,)"),
        ("discrete", "Discrete(3)"),
        ("Missing", "cannot make the environment"),
    ],
)
def test_an_unfit_environment_is_refused_with_the_mismatch_named(tiny_model, refused, tmp_path, command, fault, cause):
    assert cause in refused(*command, "--robot", f"gym:toy/{fault}-v0", "--model", tiny_model)
    assert not list(tmp_path.iterdir())


def test_what_an_environment_cannot_do_is_refused(tiny_model, refused):
    sound = ("eval", "--robot", "gym:toy/Sound-v0")
    assert "name the model" in refused(*sound)
    assert "run as it is" in refused(*sound, "--alter", "all")
    assert "scene of its own" in refused(*sound, "--scene", "kitchen")
    with pytest.raises(gengoal.InputError, match="whether it succeeded"):
        gengoal.evaluate("gym:toy/silent-v0", tiny_model, episodes=1)


def test_ogbench_is_found_by_its_own_ids_with_no_display(tmp_path):
    command = [sys.executable, "-m", "gengoal", "eval", "--robot", "gym:visual-cube-double-v0", "--model", "sim-panda"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "size 4 against 5" in result.stderr
