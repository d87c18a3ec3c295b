"""What each command does and prints. Each returns its exit status."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from math import hypot
from typing import Any

import gengoal
from gengoal.counting import counted

DONE, NOT_REACHED, BAD_INPUT, NO_PLAN, ROBOT_FAULT = 0, 1, 2, 3, 4

_REFUSALS = {
    "unreachable": "no chain of demonstrated moves leads from the start to the goal",
    "unfamiliar_scene": "the model does not know this scene; pass as --model one from `gengoal train` or `explore`",
}


def _refuse(status: str, reason: str = "") -> int:
    print(f"gengoal: {status}: {reason or _REFUSALS[status]}", file=sys.stderr)
    return NO_PLAN


def plan(options: Namespace) -> int:
    from gengoal.files import select_paths
    from gengoal.goals import goal_of
    from gengoal.images import PLANNING_SIDE, read_picture
    from gengoal.pictures import PICTURE_SUFFIXES, require_output, save_picture

    input_paths = select_paths(options.start, options.goal, options.demo)
    require_output(options.out, PICTURE_SUFFIXES, input_paths)
    # Bad input fails before torch loads.
    side = options.goal and PLANNING_SIDE
    start, picture = read_picture(options.start, side), options.goal and read_picture(options.goal, side)
    if (goal := goal_of(picture, options.instruction, options.demo, options.editor)) is None:
        raise gengoal.InputError("plan needs one of --goal, --instruction and --demo")
    result = gengoal.Agent.from_pretrained(options.model).plan(start, goal, options.seed, options.generator)
    subgoal_directory = options.out.absolute().with_name(f"{options.out.stem}_subgoals")
    subgoal_paths = [subgoal_directory / f"{index + 1}.png" for index in range(len(result.subgoals)) if options.json]
    for path in subgoal_paths:
        require_output(path, PICTURE_SUFFIXES, input_paths)
    result.save(options.out)
    if options.json:
        subgoals = []
        for path, subgoal in zip(subgoal_paths, result.subgoals, strict=True):
            save_picture(subgoal.image, path)
            subgoals.append({"reachability": subgoal.reachability, "image": str(path)})
        reason = {"reason": result.reason} if result.reason else {}
        print(json.dumps({"status": result.status, "subgoals": subgoals, "seconds": result.seconds} | reason))
    else:
        stages = counted(len(result.subgoals), "stage")
        print(f"{result.status}: {stages} in {result.seconds * 1000:.0f} ms; wrote {options.out}")
    return _refuse(result.status, result.reason) if result.status in _REFUSALS else DONE


def _predict(options: Namespace) -> int:
    if options.count is not None or options.generator:
        raise gengoal.InputError("--count and --generator are for goals without an instruction")
    out = options.out or "video.gif"
    settings = {"editor": options.editor, "seed": options.seed, "out": out}
    result = gengoal.predict(options.start, options.instruction, options.model, **settings)
    if result.status in _REFUSALS:
        return _refuse(result.status, result.plan.reason)
    stages, frames = counted(len(result.plan.subgoals), "stage"), counted(len(result.frames), "frame")
    print(f"{result.status}: {stages} in {frames}; wrote {out}")
    return DONE


def imagine(options: Namespace) -> int:
    if options.instruction is not None or options.editor:
        return _predict(options)
    settings = {
        name: getattr(options, name) for name in ("count", "seed", "generator") if getattr(options, name) is not None
    }
    result = gengoal.imagine(options.start, options.model, out=(out := options.out or "goals.png"), **settings)
    print(f"{result.status}: {counted(len(result.goals), 'goal')}; wrote {out}")
    if result.status == "unreachable":
        print("gengoal: unreachable: no demonstrated move starts from this picture", file=sys.stderr)
        return NO_PLAN
    return _refuse(result.status) if result.status in _REFUSALS else DONE


def explore(options: Namespace) -> int:
    from gengoal.language.text import read_instructions

    settings = {name: getattr(options, name) for name in ("scene", "seed", "goal", "goals", "workers", "address")}
    settings["instructions"] = [
        *(options.instruction or ()),
        *(read_instructions(options.instructions) if options.instructions else ()),
    ]
    result = gengoal.explore.run(
        options.robot, options.episodes, options.out, model=options.model, progress=True, **settings
    )
    episodes, times = counted(result.episodes, "episode"), counted(result.improvements, "time")
    print(f"{options.out} holds {episodes}; the model improved {times}")
    if result.faults:
        print(f"the arm was stopped in {result.faults} of them, which are marked and not learned from")
    print(f"best model: {result.model}\nreport: {result.report}")
    return DONE


def _print_commands(commands: Sequence[Any]) -> None:
    if commands:
        print("Nothing is sent. On this one picture, the arm would be given:")
        print(f"step  {'position, m':23}  {'speed, m/s':>10}  {'stiffness, N/m':>17}  gripper")
    for step, command in enumerate(commands, 1):
        position, stiffness = (
            "{:7.3f} {:7.3f} {:7.3f}".format(*command.position),
            "{:5.0f} {:5.0f} {:5.0f}".format(*command.stiffness),
        )
        print(
            f"{step:4}  {position}  {hypot(*command.velocity):10.2f}  {stiffness}  {'open' if command.open else 'shut'}"
        )


def doctor(options: Namespace) -> int:
    checks = gengoal.doctor(options.robot, options.model)
    healthy = all(check.ok for check in checks)
    if options.json:
        print(json.dumps({"ok": healthy, "checks": list(map(asdict, checks))}))
    else:
        marks = {True: "ok", False: "FAIL", None: "-"}
        print("\n".join(f"{marks[check.ok]:6}{check.name:8}{check.detail}" for check in checks))
    return DONE if healthy else ROBOT_FAULT


def snap(options: Namespace) -> int:
    result = gengoal.snap(options.robot, options.out, model=options.model, scene=options.scene, seed=options.seed)
    print(f"wrote {options.out}, {result.picture.width} x {result.picture.height} pixels")
    return _refuse("unfamiliar_scene") if result.familiar is False else DONE


def run(options: Namespace) -> int:
    names = "scene", "goal", "instruction", "editor", "demo", "task", "seed", "out", "dry_run"
    settings = {name: getattr(options, name) for name in names}
    result = gengoal.run(options.robot, options.model, **settings)
    if options.dry_run or not result.steps:
        _print_commands(result.commands)
        if result.status == "reached" and not result.steps:
            print("already_at_goal: there is nothing to do")
        return _refuse(result.status, result.reason) if result.status in _REFUSALS else DONE
    ending = result.status if result.status != "running" else "ended" if result.success else "out of time"
    verdict = {None: "", True: ", and the simulator confirms the goal", False: ", but the goal is not met"}
    print(f"{ending} after {result.steps} steps{verdict[result.success]}; wrote {options.out}")
    if result.status in _REFUSALS:
        return _refuse(result.status)
    return DONE if result.success or (result.success is None and result.status == "reached") else NOT_REACHED


def evaluate(options: Namespace) -> int:
    result = gengoal.evaluate(
        options.robot,
        options.model,
        scene=options.scene,
        generator=options.generator,
        episodes=options.episodes,
        seed=options.seed,
        planner=options.planner,
        tasks=options.task,
        disturbed=options.disturb,
        altered=options.alter or (),
        workers=options.workers,
        progress=True,
    )
    if options.json:
        print(json.dumps(asdict(result)))
        return DONE
    rows = [(name, str(score.stages or ""), score.success, score.interval) for name, score in result.tasks.items()]
    print(f"{'task':24}{'stages':>6}{'success':>9}  95% interval, {options.episodes} episodes a task")
    for name, stages, success, (low, high) in [*rows, ("mean", "", result.success, result.interval)]:
        print(f"{name:24}{stages:>6}{success:9.1%}  {low:.0%} to {high:.0%}")
    return DONE


def collect(options: Namespace) -> int:
    from gengoal.robots import is_file

    dataset = gengoal.collect(
        options.robot,
        options.episodes,
        options.out,
        scene=options.scene,
        seed=options.seed,
        teleop=options.teleop,
        workers=options.workers,
        progress=True,
    )
    kind = "teleoperated episodes" if options.teleop or is_file(options.robot) else "scripted demonstrations"
    print(f"{options.out} holds {len(dataset)} {kind}")
    return DONE


def _reading(options: Namespace) -> dict[str, Any]:
    return {"cameras": options.camera or (), "instructions": options.instructions, "actions": options.actions}


def train(options: Namespace) -> int:
    began = time.monotonic()
    names = (
        "init",
        "minutes",
        "seed",
        "weights",
        "encoder",
        "held_out",
        "held_out_share",
        "skip_nan",
        "language_only",
        "text_encoder",
        "devices",
        "nodes",
    )
    settings = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    gengoal.train(
        options.data,
        options.out,
        wrist_cameras=options.wrist_camera or (),
        progress=True,
        **settings,
        **_reading(options),
    )
    print(f"wrote {options.out} after {(time.monotonic() - began) / 60:.1f} minutes")
    print(gengoal.read_report(options.out))
    return DONE


def train_editor(options: Namespace) -> int:
    settings = {name: getattr(options, name) for name in ("editor", "minutes", "side", "seed", "instructions")}
    gengoal.train_editor(options.data, options.out, cameras=options.camera or (), progress=True, **settings)
    print(f"wrote {options.out}; pass it as --editor")
    return DONE


def data_show(options: Namespace) -> int:
    gengoal.data_show(options.data, options.out, episodes=options.episodes, **_reading(options))
    print(f"wrote {options.out}")
    return DONE


def data_export(options: Namespace) -> int:
    settings = {"fps": options.fps, "lossy": options.lossy, "progress": True}
    result = gengoal.data_export(options.data, options.out, **settings, **_reading(options))
    print(f"wrote {result.episodes} episodes and {result.frames} frames at {result.fps} frames/s to {options.out}")
    for problem in result.problems:
        print(f"  {problem}")
    return DONE


def data_info(options: Namespace) -> int:
    info = gengoal.data_info(options.data, progress=True, **_reading(options))
    if options.json:
        print(json.dumps(asdict(info)))
        return DONE
    shown = asdict(info) | {"cameras": ", ".join(info.cameras), "problems": len(info.problems) or "none"}
    for name, value in shown.items():
        print(f"{name:12}{value}")
    for problem in info.problems:
        print(f"  {problem}")
    return DONE
