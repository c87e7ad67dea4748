"""What a type checker makes of a process."""

import importlib.util
import shutil
import sys
from pathlib import Path

from tests.conftest import missing

PROCESS = """
from typing import Any, Literal, assert_type

import msgspec

from creche.protocol.process.context import Context
from creche.protocol.journal.tasks import Agent, Shell, ShellResult, TaskResult


class Review(msgspec.Struct):
    approved: bool


async def process(inputs: None, ctx: Context) -> None:
    assert_type(await ctx.task(Agent("Go.", output=Review)), Review)
    assert_type(await ctx.task(Agent("Go.", output=list[Review])), list[Review])
    assert_type(await ctx.task(Agent("Go.", output=Review), detailed=True), TaskResult[Review])
    assert_type(await ctx.task(Agent("Go.")), Any)
    assert_type(await ctx.task(Agent("Go.", output={"type": "integer"})), Any)
    assert_type(await ctx.task(Shell("true"), detailed=True), TaskResult[ShellResult])
    await ctx.task(Agent("Go.", output=Literal["yes", "no"]))
    await ctx.task(Agent("Go.", output=int | None))


async def either(task: Agent | Shell, ctx: Context) -> None:
    await ctx.task(task, detailed=True)
"""


def test_a_task_has_the_type_of_its_output(machine):
    if not importlib.util.find_spec("mypy"):
        missing("mypy", "run `scripts/venv lint`")
    # Mypy cannot follow an editable install, and the rest of Creche would take it half a minute.
    shutil.copytree(Path(__file__).parents[2] / "protocol", machine.project / "creche/protocol")
    machine.write("creche/__init__.py", "")
    options = ("--strict", "--follow-imports=silent")
    ended = machine.run(sys.executable, "-m", "mypy", *options, machine.write("flow.py", PROCESS))
    assert ended.returncode == 0, ended.stdout
