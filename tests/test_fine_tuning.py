import numpy as np
import pytest
import torch
import toy
from presets import TIERS, TINY_ENCODER_STEPS, limit_steps, use_tiny_preset

import gengoal
from gengoal.policies.targets import Targets


def test_in_the_same_scene_the_encoder_is_kept_and_the_policy_trains_on(tiny_model, tmp_path, monkeypatch):
    limit_steps(monkeypatch)
    before = gengoal.Agent.from_pretrained(tiny_model).model
    after = gengoal.train(toy.dataset(30, toy.take, seed=1), tmp_path, init=tiny_model).model
    torch.testing.assert_close(after.encoder.state_dict(), before.encoder.state_dict())
    assert 0 < (after.policy.net.last.weight - before.policy.net.last.weight).abs().max() < 0.01


def test_videos_without_actions_leave_the_policy_as_it_is(tiny_model, tmp_path, monkeypatch):
    limit_steps(monkeypatch)
    before = gengoal.Agent.from_pretrained(tiny_model).model
    after = gengoal.train(toy.dataset(30, lambda frames, *_: toy.take(frames), size=0), tmp_path, init=tiny_model).model
    torch.testing.assert_close(after.policy.state_dict(), before.policy.state_dict())
    assert not torch.equal(after.affordance.chooser.last.weight, before.affordance.chooser.last.weight)
    assert after.config == before.config


@pytest.mark.parametrize("full", TIERS)
def test_episodes_with_and_without_actions_train_together(base_model, full, tmp_path, monkeypatch):
    limit_steps(monkeypatch, policy=100 if full else 10)
    gengoal.data_export(toy.dataset(20, lambda frames, *_: toy.take(frames), size=0, seed=4), tmp_path / "videos")
    agent = gengoal.train([tmp_path / "videos", toy.write(tmp_path / "a.npz", 20)], tmp_path / "model", init=base_model)
    assert gengoal.read_report(tmp_path / "model").episodes == 36
    if full:
        assert toy.wins(agent, trials=5) >= 4


@pytest.mark.slow
def test_thirty_demonstrations_carry_a_model_over_to_a_turned_camera_and_new_colours(toy_model, tmp_path, monkeypatch):
    def look(frames):
        return np.ascontiguousarray(np.rot90(frames, axes=(-3, -2))[..., [1, 2, 0]])

    limit_steps(monkeypatch, encoder=500, alignment=100, affordance=100, critic=100, policy=200)
    data = toy.dataset(30, lambda frames, *rows: toy.take(look(frames), *rows), seed=1)
    gengoal.train(data, tmp_path, init=toy_model, minutes=600)
    agent = gengoal.Agent.from_pretrained(tmp_path)
    assert toy.wins(gengoal.Agent.from_pretrained(toy_model), look=look) == 0
    assert toy.wins(agent, look=look) >= 8

    start, goal = (toy.Toy(np.random.default_rng(seed)) for seed in (3, 4))
    shown = np.array(agent.plan(look(start.image()), look(goal.image())).subgoals[-1].state)[:, :2] * 32 + 32
    turned = np.stack([goal.squares[:, 1], 64 - goal.squares[:, 0]], axis=1)
    np.testing.assert_allclose(np.sort(shown, 0), np.sort(turned, 0), atol=2.5)


@pytest.mark.parametrize("init", ["prior-widowx", "sim-widowx"])
@pytest.mark.slow
def test_the_prior_learns_a_scene_from_lerobot_files_and_stands_in_for_a_model_that_cannot(
    cli, tmp_path, monkeypatch, init
):
    limit_steps(monkeypatch, affordance=200, critic=200, policy=200)
    gengoal.data_export(gengoal.collect("sim-widowx", 20, tmp_path / "raw", scene="kitchen", seed=5), "lerobot")
    status, out, _ = cli("train", "lerobot", "--init", init, "--out", "model")
    assert (status, "finds 3 movable objects" in out) == (0, True)
    report = gengoal.read_report("model").subgoals
    assert report.generated < min(report.interpolation, report.nearest_neighbour)
    assert gengoal.evaluate("sim-widowx", "model", scene="kitchen", episodes=4, seed=5).success > 0.8


def test_the_prior_is_fine_tuned_on_a_new_scene(cli, monkeypatch):
    limit_steps(monkeypatch)
    gengoal.collect("sim-widowx", 6, "data", scene="kitchen", seed=5, workers=1)
    status, out, _ = cli("train", "data", "--init", "prior-widowx", "--out", "model")
    assert (status, "finds 3 movable objects" in out) == (0, True)


def absolute(frames, hands, actions):
    """Five values: the hand's target in other units, two that never change, and the grip."""
    targets = 10 * (hands + toy.SPEED * (actions - toy.REST)[:, :2]) + 500
    return toy.take(frames, hands, np.column_stack([targets, np.full((len(hands), 2), 0.1), actions[:, 2]]))


@pytest.mark.parametrize("full", TIERS)
def test_another_action_size_with_absolute_targets_and_constant_values(base_model, full, tmp_path, monkeypatch):
    limit_steps(monkeypatch, policy=1500 if full else 10)
    gengoal.train(toy.dataset(200 if full else 40, absolute, size=5), tmp_path, init=base_model, minutes=600)
    agent = gengoal.Agent.from_pretrained(tmp_path)

    def act(world):
        action = agent.select_action(world.image(), world.hand)
        assert action[2:4] == pytest.approx(0.1)
        return np.append(toy.REST[:2] + ((action[:2] - 500) / 10 - world.hand) / toy.SPEED, action[4])

    if full:
        assert toy.wins(agent, act) >= 7
    world = toy.Toy(np.random.default_rng(1))
    agent.reset(world.image())
    with pytest.raises(gengoal.InputError, match="needs proprio"):
        agent.select_action(world.image())
    np.testing.assert_allclose(act(world), toy.REST, atol=0.15)
    assert agent.status == "reached"


@pytest.mark.parametrize("full", TIERS)
def test_data_at_thirty_hertz_is_learned_at_ten_and_sent_at_thirty(base_model, full, tmp_path, monkeypatch):
    def fast(frames, hands, actions):
        thirds = np.column_stack([toy.REST[:2] + (actions - toy.REST)[:, :2] / 3, actions[:, 2]])
        return toy.take(*(rows.repeat(3, 0) for rows in (frames, hands, thirds)))

    limit_steps(monkeypatch, policy=1500 if full else 10)
    monkeypatch.setattr("gengoal.training.body._FEWEST_DECISIONS", 10)
    agent = gengoal.train(toy.dataset(200 if full else 40, fast, rate_hz=30), tmp_path, init=base_model, minutes=600)

    def act(world):
        first, *others = (agent.select_action(world.image(), world.hand) for _ in range(3))
        np.testing.assert_array_equal(others, [first, first])
        return np.append(toy.REST[:2] + 3 * (first - toy.REST)[:2], first[2])

    wins = toy.wins(agent, act, trials=5 if full else 1)
    if full:
        assert wins >= 4


@pytest.mark.slow
def test_a_speed_that_proprioception_echoes_is_not_taken_for_a_target(tmp_path, monkeypatch):
    def with_speed(frames, hands, actions):
        return toy.take(frames, np.hstack([hands, np.roll(actions[:, :2], 1, 0)]), actions)

    use_tiny_preset(monkeypatch, encoder=TINY_ENCODER_STEPS)
    assert gengoal.train(toy.dataset(40, with_speed), tmp_path).model.targets is None


@pytest.mark.slow
def test_the_speed_of_a_base_beside_joint_targets_is_not_held(tmp_path, monkeypatch):
    def mobile(frames, hands, actions):
        speed = np.abs(np.gradient(hands[:, 0])) + np.abs(np.gradient(hands[:, 1]))
        smooth = np.convolve(speed * (speed > 2), np.hanning(7), "same") * (speed > 0.5)
        return toy.take(frames, hands, np.column_stack([absolute(frames, hands, actions).actions[:, :2], smooth]))

    use_tiny_preset(monkeypatch, encoder=TINY_ENCODER_STEPS)
    assert gengoal.train(toy.dataset(40, mobile), tmp_path).model.targets.is_target.tolist() == [True, True, False]


def test_actions_with_swapped_axes_are_another_body(tiny_model, tmp_path, monkeypatch):
    limit_steps(monkeypatch)
    swapped = toy.dataset(
        20, lambda frames, hands, sent: toy.take(frames, hands, toy.REST + (sent - toy.REST)[:, [1, 0, 2]])
    )
    gengoal.train(swapped, tmp_path, init=tiny_model)
    assert "its policy is retrained for these actions" in gengoal.read_report(tmp_path).method


def test_targets_stay_near_the_arm_pass_through_a_half_turn_and_never_jump():
    targets = Targets(2)
    values = {
        "centre": [0, 3.1],
        "floor": [0, -np.pi],
        "low": [0, 2.9],
        "high": [1, 3.5],
        "gain": [1, 1],
        "lead": [0.1, 0.1],
    }
    flags = {"is_target": [True, True], "wraps": [False, True], "column": [0, 1]}
    targets.load_state_dict({k: torch.tensor(v) for k, v in (values | flags).items()}, strict=False)
    blocked, sent, step = torch.tensor([0.5, 3.12]), None, torch.tensor([0.04, 0.04])
    for _ in range(9):
        sent = targets(sent, step, blocked)
    assert sent.tolist() == pytest.approx([0.6, 3.22 - 2 * np.pi], abs=1e-5)
    outside = torch.tensor([2.0, 3.0])
    assert [float(targets(None, sign * step, outside)[0]) for sign in (1, -1)] == pytest.approx([2.0, 1.96])


@pytest.mark.parametrize("full", TIERS)
def test_the_policy_acts_on_what_only_a_wrist_camera_shows(base_model, full, tmp_path, monkeypatch):
    """A fourth action value copies a lamp that the scene camera does not see."""
    rng = np.random.default_rng(0)

    def lamp(level):
        return np.uint8(128 + np.multiply.outer(level, np.tile([100, 0, 0], (24, 32, 1))))

    def lit(frames, hands, actions):
        level = np.random.default_rng(len(frames) + int(1000 * hands[0, 0])).random(len(frames))
        return toy.take(frames, hands, np.column_stack([actions, level]), hand=lamp(level))

    limit_steps(monkeypatch, **{"wrist": 400, "policy": 600} if full else {})
    gengoal.train(
        toy.dataset(100 if full else 20, lit, size=4), tmp_path, init=base_model, wrist_cameras="hand", minutes=600
    )
    agent, start, goal = gengoal.Agent.from_pretrained(tmp_path), toy.Toy(rng), toy.Toy(rng)
    outputs = []
    for level in (0.1, 0.9):
        agent.reset(goal.image())
        outputs.append(agent.select_action({"hand": lamp(level), "scene": start.image()}, start.hand)[3])
    assert outputs[0] != outputs[1]
    if full:
        assert outputs == pytest.approx([0.1, 0.9], abs=0.2)
    with pytest.raises(gengoal.InputError, match="dict of the cameras"):
        agent.select_action(start.image(), start.hand)
