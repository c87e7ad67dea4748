"""What reaches each real agent's model by hand, in the checkout, also reaches it in a dispatch."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import trio

from creche import Agent
from creche.hosts.agents.base.dispatch import instructions
from tests.agents.real import PROGRAMS, each, shell
from tests.rig.conversation import Call, Say

BY_HAND = {
    "claude-code": ["claude", "-p"],
    "codex": ["codex", "exec", "-"],
    "gemini-cli": ["gemini"],
    "copilot": ["copilot"],
    "qwen-code": ["qwen"],
    "pi": ["pi", "-p"],
    "opencode": ["opencode", "run", "--title=By hand"],
}
# Each agent is shown every agent's files, so that one which learns to read more fails the test.
IN_FOLDERS = (
    *("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "QWEN.md", "TEAM.md"),
    *(".claude/CLAUDE.md", ".claude/rules/all.md", ".claude/rules/more/python.md"),
    *(".github/copilot-instructions.md", ".github/instructions/all.instructions.md"),
    *(".qwen/QWEN.local.md", ".qwen/rules/all.md", ".qwen/output-language.md"),
    ".pi/APPEND_SYSTEM.md",
)
IN_HOME = (
    *(".claude/CLAUDE.md", ".claude/rules/all.md", ".codex/AGENTS.md", ".gemini/GEMINI.md"),
    *(".copilot/copilot-instructions.md", ".qwen/QWEN.md", ".qwen/rules/all.md"),
    *(".pi/agent/AGENTS.md", ".config/opencode/AGENTS.md"),
)
FRONT_MATTER = {
    "python.md": '---\npaths:\n  - "**/*.py"\n---\n',
    "all.instructions.md": '---\napplyTo: "**"\n---\n',
}
FOLDERS = (".", "project", "project/sub", "project/sub/deep")  # The first is above the checkout.


def put(machine, name):
    """Write instructions that quote their own path, and import a file that does too."""
    file = machine.root / name
    file.parent.mkdir(parents=True, exist_ok=True)
    imported = file.with_suffix(".txt")
    imported.write_text(f"RULE[{name} imports]\n")
    file.write_text(f"{FRONT_MATTER.get(file.name, '')}RULE[{name}]\n\n@./{imported.name}\n")


def add_settings(file, **settings):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | settings))


def heard(model):
    return set(re.findall(r"RULE\[(.*?)\]", json.dumps(model.requests[-1].raw)))


def reading(agent, file):
    """A call that reads a file, at which some agents load the instructions beside it."""
    return {
        "claude-code": Call("Read", {"file_path": str(file)}),
        "codex": shell("codex", f"cat {file}"),
        "gemini-cli": Call("read_file", {"file_path": str(file)}),
        "copilot": Call("view", {"path": str(file)}),
        "qwen-code": Call("read_file", {"file_path": str(file)}),
        "pi": Call("read", {"path": str(file)}),
        "opencode": Call("read", {"filePath": str(file)}),
    }[agent]


async def heard_by_hand(agent, machine, model):
    cwd = machine.project / "sub"
    model.will(reading(agent, cwd / "deep/code.py"), Say("done"))
    quick = {"GEMINI_CLI_NO_RELAUNCH": "true", "QWEN_CODE_NO_RELAUNCH": "true"}
    env = machine.env | quick | {"PWD": str(cwd)}
    await trio.run_process(
        BY_HAND[agent], stdin=b"Go.", cwd=cwd, env=env, stdout=subprocess.DEVNULL
    )
    return heard(model)


async def heard_in_worktree(agent, model, start, places):
    """What the model gets at each access and folder, in one worktree."""

    async def process(inputs, ctx):
        top = Path((await ctx.worktree(base="HEAD")).path)
        for access, folder in places:
            model.will(reading(agent, top / "sub/deep/code.py"), Say("done"))
            await ctx.task(Agent("Go.", adapter=agent, access=access, cwd=str(top / folder)))
            found.append(heard(model))

    found = []
    await (await start(process)).result()
    return found


@pytest.fixture
def project(machine, git):
    """A repository that ignores the files of instructions in its subfolders."""
    machine.write("sub/deep/code.py", "x = 1\n")
    machine.write("sub/.gitignore", "*.md\n*.txt\n")
    git("add", ".")
    git("commit", "-m", "Code")


@each(*PROGRAMS)
async def test_a_dispatch_gets_what_the_agent_gets_by_hand(agent, machine, model, project, start):
    for name in (f"{folder}/{name}" for folder in FOLDERS for name in IN_FOLDERS):
        put(machine, name)
    for name in IN_HOME:
        put(machine, f"home/{name}")
    home = machine.home
    slug = re.sub(r"[^a-zA-Z0-9]", "-", str(machine.project))
    put(machine, f"home/.claude/projects/{slug}/memory/MEMORY.md")
    add_settings(home / ".pi/agent/trust.json", **{str(machine.project): True})
    add_settings(home / ".config/opencode/opencode.json", instructions=["TEAM.md"])
    if agent == "gemini-cli":
        add_settings(home / ".gemini/settings.json", context={"fileName": ["GEMINI.md", "TEAM.md"]})
    put(machine, "project/sub/AGENTS.override.md")

    by_hand = await heard_by_hand(agent, machine, model)
    assert all(
        any(name.startswith(start) for name in by_hand) for start in ("home/", "project/sub/")
    )
    places = [("read", "sub"), ("edit", "sub")]
    for dispatched in await heard_in_worktree(agent, model, start, places):
        assert sorted(by_hand - dispatched) == []
        assert sorted(name for name in dispatched - by_hand if "imports" not in name) == []


@each("claude-code")
async def test_claude_code_reads_agents_md_where_it_has_no_claude_md(
    agent, machine, model, project, git, start
):
    for name in (
        "AGENTS.md",
        "project/AGENTS.md",
        "project/sub/deep/AGENTS.md",
        "home/.claude/CLAUDE.md",
    ):
        put(machine, name)
    machine.write("AGENTS.md", "RULE[committed]")
    git("add", "AGENTS.md")
    git("commit", "-m", "Rules")
    by_hand = await heard_by_hand(agent, machine, model)
    assert {"committed", "AGENTS.md", "project/sub/deep/AGENTS.md"} <= by_hand
    places = [("read", "."), ("edit", "."), ("edit", "sub"), ("full", "sub")]
    for dispatched in await heard_in_worktree(agent, model, start, places):
        assert by_hand <= dispatched


@each("claude-code")
async def test_claude_code_is_passed_nothing_that_it_may_not_read(agent, bench, model):
    machine = bench.machine
    for name in ("outside", "project/secret", "project/style", "project/CLAUDE.local.md"):
        put(machine, name)
    (machine.project / "link").symlink_to(machine.root / "outside")
    machine.write("CLAUDE.md", "@../outside @link @secret, `@CLAUDE.local.txt` and @style.")
    add_settings(
        machine.project / ".claude/settings.json", permissions={"deny": ["Read(./secret)"]}
    )
    add_settings(machine.home / ".claude/settings.json", claudeMdExcludes=["**/CLAUDE.local.md"])
    await bench.run(agent, access="read")
    assert heard(model) == {"project/style", "project/style imports"}

    approval = {str(machine.project): {"hasClaudeMdExternalIncludesApproved": True}}
    add_settings(machine.home / ".claude.json", projects=approval)
    await bench.run(agent, access="read")
    assert "outside" in heard(model) and "project/secret" not in heard(model)


async def test_the_instructions_of_many_subfolders_are_named_and_not_quoted(bench):
    files = [bench.machine.write(f"{name}/AGENTS.md", name * 30_000) for name in "xy"]
    text = instructions.as_text([], bench.context, of_subfolders=files)
    assert "xxx" in text and "yyy" not in text and text.endswith(str(files[1]))
