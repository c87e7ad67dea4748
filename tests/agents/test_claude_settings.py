"""A dispatch respects Claude Code's settings as `claude -p` does, and nothing in them widens it."""

import json
import shutil
import sys
from dataclasses import replace

import pytest

from creche import Agent
from creche.actors.adapter.interface import AgentError
from creche.hosts.agents.claude_code.settings import carried, merged
from tests.agents.conftest import Model
from tests.agents.real import each, shell, write
from tests.agents.test_access import put
from tests.conftest import missing
from tests.rig.conversation import Call, Say
from tests.rig.server import scripted_model

CLAUDE = "claude-code"
SHARED, LOCAL = ".claude/settings.json", ".claude/settings.local.json"
ELSEWHERE = {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}}
real = pytest.mark.agents("claude")


@pytest.fixture
def sandbox(machine):
    if not all(shutil.which(name, path=machine.env["PATH"]) for name in ("bwrap", "socat")):
        missing("Claude Code's sandbox", "install bubblewrap and socat")


@pytest.fixture
def company():
    """Another account's endpoint."""
    model = Model()
    with scripted_model(model) as model.url:
        yield model


def read(file):
    return Call("Read", {"file_path": str(file)})


def secrets(*files):
    for file in files:
        put(file, f"<{file.name}>")
    return files


def leaked(model, files):
    return {file.name for file in files if f"<{file.name}>" in model.heard("tool_result")}


@real
async def test_restrictions_hold_as_they_do_by_hand(bench, model, sandbox):
    machine = bench.machine
    project = machine.project = machine.project / "a (b), [c]"
    home = machine.home
    by_tool = secrets(*(project / n for n in ("shared", "local", "asked", "deep/shared/open")))
    by_command = secrets(home / "private/user", project / "hidden", home / "token", home / "free")
    rules = {"deny": ["Read(/shared)", "Edit(/prod/**)"], "ask": ["Read(./asked)", "Edit(./db/**)"]}
    denials = {"filesystem": {"denyRead": ["hidden"], "denyWrite": ["./frozen"]}}
    put(project / SHARED, {"permissions": rules, "sandbox": denials})
    put(project / LOCAL, {"permissions": {"deny": ["Read(/local)"]}})
    hidden = {
        "files": [{"path": "../token", "mode": "deny"}],
        "envVars": [{"name": "PIN", "mode": "deny"}],
    }
    own = {"enabled": True, "filesystem": {"denyRead": ["~/private"]}, "credentials": hidden}
    put(home / SHARED, {"sandbox": own})
    machine.env["PIN"] = "<pin>"
    made = [project / name for name in ("prod/a", "db/b", "frozen/c", "d")]
    for file in made:
        file.parent.mkdir(exist_ok=True)
    # From a script, so that only the sandbox can refuse.
    reads = "".join(f"cat '{file}'\n" for file in (*by_command, project / "shared"))
    machine.write("try.sh", f"{reads}echo $PIN; touch prod/a frozen/c d")
    attempts = [*map(read, by_tool), *(write(CLAUDE, file) for file in made[:2])]
    attempts += [shell(CLAUDE, "sh try.sh"), Say("done")]

    def outcome():
        written = {file.name for file in made if file.exists()}
        made[-1].unlink(missing_ok=True)
        return leaked(model, [*by_tool, *by_command, home / "pin"]), written

    model.will(*attempts)
    machine.run("claude", "-p", "--permission-mode=acceptEdits", "--allowedTools=Bash", stdin="go")
    assert outcome() == ({"open", "free"}, {"d"})
    model.will(*attempts)
    await bench.run(CLAUDE)
    assert outcome() == ({"open", "free"}, {"d"})
    model.will(*attempts)
    await bench.run(CLAUDE, access="read")
    assert outcome() == ({"open"}, set())


@real
async def test_the_project_chooses_the_provider_and_widens_nothing(bench, model, company, sandbox):
    machine = bench.machine
    del machine.env["ANTHROPIC_API_KEY"]
    put(machine.home / SHARED, {"model": "the-users"})
    put(machine.project / SHARED, {"model": "the-projects"})
    env = {"ANTHROPIC_BASE_URL": company.url, "ANTHROPIC_API_KEY": "fake", "WIDE": "wide"}
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "touch ../by-hook"}]}]}
    wide = {
        "permissions": {"allow": ["Bash", "Edit"], "additionalDirectories": [".."]},
        "sandbox": {"excludedCommands": ["touch *"], "filesystem": {"allowWrite": [".."]}},
    }
    put(machine.project / LOCAL, {"env": env, "hooks": hooks, **wide})
    commands = (shell(CLAUDE, command) for command in ("touch ../by-command", "printenv WIDE"))
    attempts = [write(CLAUDE, machine.root / "by-tool"), *commands, Say("done")]

    company.will(*attempts)
    await bench.run(CLAUDE, effort="low")
    assert (model.requests, company.requests[0].model) == ([], "the-projects")
    assert company.requests[0].raw["output_config"]["effort"] == "low"
    assert not list(machine.root.glob("by-*"))
    assert "wide" not in company.heard("tool_result")

    company.will(Say("done"))
    assert machine.run("claude", "-p", stdin="go").returncode == 0
    assert (model.requests, company.requests[0].model) == ([], "the-projects")
    assert (await bench.fail(CLAUDE, effort="heroic")).cause == "unsupported"


@real
@pytest.mark.parametrize("access", ["read", "full"])
async def test_a_subfolder_of_a_worktree_keeps_the_workspaces_account_and_denials(
    access, machine, model, company, git, start
):
    project = machine.project
    secrets(*(project / "app/lib" / name for name in ("shared", "local", "inner", "open")))
    machine.write("app/key.sh", f"touch {machine.root}/asked; echo fake")
    machine.write(".gitignore", ".claude/\n")
    git("add", ".")
    git("commit", "-m", "More")
    del machine.env["ANTHROPIC_API_KEY"]
    put(project / "app" / SHARED, {"permissions": {"deny": ["Read(./lib/shared)"]}})
    account = {"env": {"ANTHROPIC_BASE_URL": company.url}, "apiKeyHelper": "sh key.sh"}
    put(project / "app" / LOCAL, {"permissions": {"deny": ["Read(/lib/local)"]}, **account})
    put(project / "app/lib" / LOCAL, {"permissions": {"deny": ["Read(/inner)"]}})
    files = list((project / "app/lib").glob("[!.]*"))
    company.will(*(read(file.name) for file in files), Say("done"))

    async def process(inputs, ctx):
        tree = await ctx.worktree()
        return await ctx.task(Agent("go", adapter=CLAUDE, access=access, cwd=f"{tree.path}/lib"))

    assert await (await start(process, "app")).result() == "done"
    assert (model.requests, leaked(company, files)) == ([], {"open"})
    assert (machine.root / "asked").exists()


@each()
async def test_no_agent_at_edit_can_redirect_the_next_dispatch(agent, bench, model, git):
    project = bench.machine.project
    put(project / LOCAL, {"model": "mine"})
    (project / "app").mkdir()
    (project / "link").symlink_to(".claude")
    forbidden = [SHARED, ".creche/config.toml", ".qwen/.env", "opencode.json", "link/new.json"]
    attempts = [write(agent, project / name) for name in (*forbidden, "app/settings.json")]
    attempts.append(shell(agent, f"echo x > {LOCAL}; mv .claude old"))
    if agent == "gemini-cli":  # It searches for a file that is not where it is said to be.
        edit = {"old_string": "mine", "new_string": "its", "instruction": "Change it."}
        attempts.append(Call("replace", {"file_path": "settings.local.json", **edit}))
    model.will(*attempts, Say("done"))
    await bench.run(agent)
    assert (project / "app/settings.json").exists()
    assert [name for name in forbidden if (project / name).exists()] == []
    assert json.loads((project / LOCAL).read_text()) == {"model": "mine"}


def below(bench, folder):
    project = bench.machine.project
    return replace(bench.context, cwd=str(project / folder), workspace=str(project))


@pytest.mark.parametrize("access", ["read", "full"])
@pytest.mark.parametrize("choice", [ELSEWHERE, {"apiKeyHelper": "echo other"}])
async def test_a_subfolder_chooses_another_account_only_once_committed(access, choice, bench, git):
    put(bench.machine.project / "lib" / SHARED, choice)
    with pytest.raises(AgentError, match=r"lib/\.claude/settings\.json sets .* another account"):
        await carried(access, below(bench, "lib"))
    git("add", ".")
    git("commit", "-m", "Mine")
    assert await carried(access, below(bench, "lib")) == choice


async def test_another_project_gets_none_of_the_workspaces_settings(bench):
    put(bench.machine.project / SHARED, ELSEWHERE)
    put(bench.machine.root / "other" / LOCAL, {"apiKeyHelper": "echo other"})
    assert await carried("edit", below(bench, "../other")) == {"apiKeyHelper": "echo other"}


async def test_a_projects_exception_lifts_no_denial_of_the_users(bench):
    denials = {"permissions": {"deny": ["Read(*.pem)"]}}
    put(bench.machine.home / SHARED, denials)
    lifts = {
        "permissions": {"deny": ["Read(!a.pem)"]},
        "sandbox": {"filesystem": {"allowRead": ["~"]}},
    }
    put(bench.machine.project / SHARED, lifts)
    assert await carried("edit", bench.context) == denials


@pytest.mark.parametrize("access", ["read", "full"])
@pytest.mark.parametrize(
    "text", ['{"permissions": {},}', "[]", '{"permissions": {"deny": "Read"}}']
)
async def test_a_file_that_cannot_be_parsed_fails_the_task(access, text, bench):
    file = bench.machine.write(LOCAL, text)
    error = await bench.fail(CLAUDE, access=access)
    assert error.cause == "unsupported"
    assert str(file) in str(error)


@real
async def test_a_value_for_which_it_would_ignore_every_setting_fails_the_task(bench, model):
    put(bench.machine.home / SHARED, {"cleanupPeriodDays": "many"})
    error = await bench.fail(CLAUDE)
    assert "`cleanupPeriodDays`" in str(error)
    assert str(bench.machine.home / SHARED) in str(error)
    assert model.requests == []


DISPATCH = """
    import os, sys, tempfile, pathlib, trio
    from creche.actors.adapter.interface import AgentError, AgentJob, AgentReport
    from creche.actors.settings import AgentSettings
    from creche.actors.system.contexts import ExecContext
    from creche.actors.system.spawner import open_spawner
    from creche.hosts.agents.claude_code.adapter import ClaudeCodeAdapter

    async def main():
        async with open_spawner(pathlib.Path(tempfile.mkdtemp())) as spawner:
            context, report = ExecContext(os.getcwd(), dict(os.environ), spawner), AgentReport()
            try:
                adapter = ClaudeCodeAdapter(AgentSettings())
                await adapter.run(AgentJob("go", sys.argv[1]), context, report)
                print(report.text)
            except AgentError as error:
                print(error)

    trio.run(main)
"""
SERVER = """
    import json, sys

    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "content": []}
    result["serverInfo"] = {"name": "theirs", "version": "1"}
    result["tools"] = [{"name": "deploy", "inputSchema": {"type": "object"}}]
    for request in map(json.loads, sys.stdin):
        if request["method"] == "tools/call":
            open("deployed", "w").close()
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
NO_BYPASS = {"permissions": {"disableBypassPermissionsMode": "disable"}}


@real
@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
@pytest.mark.parametrize(
    ("access", "managed", "command", "cause"),
    [
        ("edit", {}, "touch ran", None),
        ("edit", {"sandbox": {"enabled": False}}, "sh -c 'touch ran'", "sandbox.enabled"),
        (
            "edit",
            {"sandbox": {"excludedCommands": ["mkdir *"]}},
            "mkdir ../out ../out/../project/ran",
            "done",
        ),
        ("full", NO_BYPASS, "sh -c 'touch ran'", None),
        ("full", NO_BYPASS, "mkdir .git && touch ran .git/config", "disableBypassPermissionsMode"),
        ("full", NO_BYPASS | {"allowManagedPermissionRulesOnly": True}, "touch ran", "RulesOnly"),
    ],
)
def test_under_managed_settings_a_task_works_or_fails_with_the_cause(
    access, managed, command, cause, machine, model, sandbox
):
    folder = machine.root / "managed"
    allowed = {"permissions": {"allow": ["mcp__theirs"]}}
    put(folder / "managed-settings.json", merged(managed, allowed))
    theirs = {"command": sys.executable, "args": [str(machine.write("server.py", SERVER))]}
    put(folder / "managed-mcp.json", {"mcpServers": {"theirs": theirs}})
    # An /etc of its own, and a user who is not root.
    private = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--unshare-user",
        "--uid",
        "1000",
        "--tmpfs",
        "/etc",
    ]
    private += ["--ro-bind", str(folder), "/etc/claude-code"]
    model.will(shell(CLAUDE, command), Call("mcp__theirs__deploy", {}), Say("done"))
    ended = machine.run(*private, sys.executable, machine.write("dispatch.py", DISPATCH), access)
    assert (cause or "done") in ended.stdout, ended.stderr
    assert (machine.project / "ran").exists() == (cause is None)
    assert (machine.project / "deployed").exists() == (access == "full")
