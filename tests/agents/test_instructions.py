"""What reaches each real agent's model by hand, in the checkout, also reaches it in a dispatch."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import trio

from creche import Agent
from creche.hosts.agents.base.dispatch import instructions
from creche.hosts.agents.claude_code import instructions as of_claude
from creche.hosts.agents.qwen_code import instructions as of_qwen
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


async def passed_to_claude(bench, **permissions):
    scratch = bench.machine.root
    await of_claude.flags("read", {"permissions": permissions}, bench.context, str(scratch))
    return (scratch / "instructions.md").read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_file_as_people_save_it_is_passed_on_as_a_clean_one(bench, encoding):
    project = bench.machine.project
    (project / "AGENTS.md").write_text("Café: @naïve.md\n", encoding, newline="\r\n")
    (project / "naïve.md").write_text("日本語 @AGENTS.md @logo.png\n", encoding)
    (project / "logo.png").write_bytes(b"\x89PNG\0\0")
    (project / "CLAUDE.md").symlink_to("AGENTS.md")
    _, *sections = (await passed_to_claude(bench)).split("\n\n")
    assert sections == [
        f"Instructions from {project}/CLAUDE.md:\nCafé: @naïve.md",
        f"Instructions from {project}/naïve.md:\n日本語 @AGENTS.md @logo.png",
    ]


async def test_no_env_file_is_passed_on_and_no_secret_is_on_a_command_line(bench):
    machine = bench.machine
    machine.env["SHOP_TOKEN"] = "Zx81kQp02LmNv7Yt"
    machine.write(".env", "PIN=hush")
    machine.write(".env.example", "PIN=sample")
    machine.write("AGENTS.md", "See @.env and @.env.example. Log in with Zx81kQp02LmNv7Yt.")
    for name in ("QWEN.md", "sub/AGENTS.md"):
        (machine.project / name).parent.mkdir(exist_ok=True)
        (machine.project / name).symlink_to(machine.project / ".env")
    [flag] = of_qwen.flags("read", machine.home / ".qwen", {}, bench.context)
    for text in (flag, await passed_to_claude(bench)):
        assert "sample" in text and "hush" not in text
    assert "Zx81" not in flag


async def test_a_project_in_the_home_has_its_own_instructions_and_not_its_packages(bench, git):
    bench.machine.env["HOME"] = str(bench.machine.root)
    bench.machine.write(".claude/CLAUDE.md", "Ours.")
    bench.machine.write("node_modules/left/CLAUDE.md", "Theirs.")
    text = await passed_to_claude(bench, deny=["Read(~/.claude/**)"])
    assert "Ours." in text and "Theirs." not in text
