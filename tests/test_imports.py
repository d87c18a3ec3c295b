"""Imports run one way, those inside functions included."""

import ast
import pkgutil
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

import gengoal


def test_no_module_imports_itself_through_others():
    folders = ["gengoal.affordance", "gengoal.explore", "gengoal.policies"]
    found = (
        pkgutil.walk_packages(find_spec(name).submodule_search_locations, f"{name}.") for name in ["gengoal", *folders]
    )
    names = {module.name for modules in found for module in modules} | {*folders}
    graph = {
        name: {
            inner if (inner := f"{node.module}.{alias.name}") in names else node.module
            for node in ast.walk(ast.parse(Path(find_spec(name).origin).read_text()))
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for name in names
    }
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("gengoal.affordance.planner") < order.index(gengoal.Agent.__module__)
