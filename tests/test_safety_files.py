"""Robot files as people write them, and what is refused before an arm is connected."""

import sys
from dataclasses import replace

import pytest
from conftest import EXAMPLES, GOAL

import gengoal
from gengoal.files import exclusive
from gengoal.robots.real import robot
from gengoal.robots.real.connecting import import_driver
from gengoal.robots.real.file import RobotFile, read_robot_file
from gengoal.robots.real.keys import KEYS

FILE = """# Près de la fenêtre
arm = "fr3"
address = "127.0.0.1"

[workspace]
low = [0.3, -0.2, 0.02]
high = [0.6, 0.2, 0.3]

[camera]
source = "/dev/video0"
"""
RUN = ("run", "--robot", "arm.toml", "--goal", GOAL)


@pytest.fixture(autouse=True)
def nothing_connects(monkeypatch):
    monkeypatch.setattr(robot.RealRobot, "__init__", lambda *_, **__: pytest.fail("it connected"))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("address", "adress", "'adress'; did you mean address"),
        ("[workspace]", "[worksapce]", "did you mean workspace.low"),
        ("[camera]", "[limits]\nmax_sped = 0.1\n[camera]", "did you mean limits.max_speed"),
        ("[camera]", "max_speed = 0.1\n[camera]", "'workspace.max_speed'; did you mean limits.max_speed"),
        ("[camera]", "[limits]\nenabled = false\n[camera]", "unknown key 'limits.enabled'"),
        ("[0.6, 0.2, 0.3]", "[600, 200, 300]", "workspace.high is in metres"),
        ("[0.3, -0.2, 0.02]", "[0.3, -0.2, 2]", "workspace.low is in metres"),
        ("[camera]", "[limits]\nmax_speed = 250\n[camera]", "limits.max_speed is in metres a second"),
        ("[camera]", "[limits]\nmax_force = inf\n[camera]", "limits.max_force"),
        ("[camera]", "[limits]\nmax_force = true\n[camera]", "limits.max_force must be a number"),
        ("[camera]", "[limits]\nstiffness = 200\nmin_stiffness = 300\n[camera]", "limits.min_stiffness"),
        ("[0.6, 0.2, 0.3]", "[0.6, -0.3, 0.3]", "workspace.high must be at least 0.01 m over workspace.low, but its y"),
        ("[0.6, 0.2, 0.3]", "[0.6, nan, 0.3]", "workspace.high"),
        ("[0.6, 0.2, 0.3]", "[0,6, 0,2, 0,3]", "workspace.high must be a list of 3 numbers"),
        ("[camera]", "park = [0.2, 0, 0.1]\n[camera]", "workspace.park must lie between"),
        ("0.3, -0.2, 0.02]\nhigh = [0.6", "0.9, -0.2, 0.02]\nhigh = [1.1", "within a fr3's reach"),
        ('address = "127.0.0.1"', "", "address is missing"),
        ('"127.0.0.1"', '" "', "address is missing"),
        ('"127.0.0.1"', '"127.0.0.1:1337"', "address must be"),
        ('"127.0.0.1"', "127.0.0.1", "line 3"),
        ("low = [0.3, -0.2, 0.02]", "", "workspace.low is missing"),
        ('source = "/dev/video0"', "", "camera.source is missing"),
        ('"/dev/video0"', '"file:///etc/passwd"', "camera.source must be"),
        ('"fr3"', '"ur5"', "panda, fr3, widowx-ai, widowx-250s"),
        ('"fr3"', '"widowx-ai"\nactions.variable_stiffness = true', "actions.variable_stiffness does not apply"),
        ("[camera]", f"a = {'[' * 2000}\n[camera]", "arm.toml"),
    ],
    ids=lambda value: value[:24],
)
def test_safety_refuses_a_faulty_file_and_names_the_key(refused, tmp_path, old, new, named):
    (tmp_path / "arm.toml").write_text(FILE.replace(old, new))
    assert named in refused(*RUN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_safety_file_reads_alike_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "arm.toml").write_text(FILE)
    clean = read_robot_file(tmp_path / "arm.toml")
    (tmp_path / "arm.toml").write_text(FILE.replace('"fr3"', '"FR3 "'), encoding, newline="\r\n")
    assert read_robot_file(tmp_path / "arm.toml") == clean


@pytest.mark.parametrize("arm", ["panda", "fr3", "widowx-ai", "widowx-250s"])
def test_safety_of_an_example_file_is_that_it_lacks_only_an_address(tmp_path, arm):
    example = EXAMPLES / "robots" / f"{arm}.toml"
    with pytest.raises(gengoal.InputError, match="address is missing"):
        read_robot_file(example)
    (tmp_path / "arm.toml").write_text(example.read_text().replace('address = ""', 'address = "127.0.0.1"'))
    file = read_robot_file(tmp_path / "arm.toml")
    assert (file.arm, file.require_realtime) == (arm, True)
    assert file.action_spec == gengoal.Agent.from_pretrained(file.kind.twin).action_spec


def test_safety_keys_are_all_documented_and_all_used():
    page = (EXAMPLES.parent / "docs/robot-file.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in page] == []
    assert {key.replace(".", "_") for key in KEYS} == set(RobotFile.__dataclass_fields__) - {"path"}


@pytest.mark.parametrize("command", [RUN, ("explore", "--robot", "arm.toml", "--episodes", 1, "--out", "run")])
def test_safety_refuses_a_model_whose_actions_differ_or_are_opaque(refused, tmp_path, command):
    (tmp_path / "arm.toml").write_text(FILE)
    model = gengoal.Agent.from_pretrained("sim-panda").model
    model.copy(gengoal.ActionSpec(4)).save(tmp_path / "opaque")
    model.copy(replace(model.config.action_spec, gripper_open=0.0)).save(tmp_path / "reversed")
    for name, cause in (
        ("opaque", "opaque"),
        ("reversed", "gripper_open"),
        ("sim-widowx", "rate_hz"),
        ("wiper", "names"),
    ):
        assert cause in refused(*command, "--model", name)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (RUN[:3], "--goal"),
        ((*RUN, "--scene", "kitchen"), "kitchen"),
        (("run", "--robot", "absent.toml", "--goal", GOAL), "absent.toml"),
        (("eval", "--robot", "arm.toml"), "real arm"),
        (("doctor", "--robot", "sim-panda"), "real arm"),
        (("explore", "--robot", "arm.toml", "--episodes", 1, "--out", "run", "--workers", 2), "workers"),
    ],
)
def test_safety_refuses_what_a_real_arm_cannot_do(refused, tmp_path, command, cause):
    (tmp_path / "arm.toml").write_text(FILE)
    assert cause in refused(*command)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("explore", "--episodes", 1, "--out", "."), "other data"),
        (("explore", "--episodes", 1, "--out", "locked"), "another process"),
        (("explore", "--episodes", 1, "--out", "run", "--goal", "absent.png"), "absent.png"),
        (("explore", "--episodes", 1, "--out", "run", "--instruction", "juggle the teapot"), "teapot"),
        (("run", "--instruction", "juggle the teapot"), "teapot"),
        (("run", "--goal", GOAL, "--out", "arm.toml/run.mp4"), "not a writable directory"),
        (("snap", "--model", "./absent"), "no model"),
    ],
)
def test_input_is_validated_before_connecting(refused, tmp_path, command, cause):
    (tmp_path / "arm.toml").write_text(FILE.replace("fr3", "widowx-250s").partition("[camera]")[0])
    with exclusive(tmp_path / "locked"):
        assert cause in refused(*command, "--robot", "arm.toml")


def test_safety_of_a_missing_driver_is_a_message_with_its_extra(tmp_path, monkeypatch):
    (tmp_path / "arm.toml").write_text(FILE)
    monkeypatch.setitem(sys.modules, "franky", None)
    with pytest.raises(RuntimeError, match=r"gengoal\[franka\]"):
        import_driver(read_robot_file(tmp_path / "arm.toml"))
