"""Access levels on the real CLIs, whose own settings here allow everything."""

import json
import subprocess

from tests.agents.real import each, shell, write
from tests.rig.conversation import Call, Say

OWN_CONFIGURATION = {
    "claude-code": [".claude/settings.json", ".claude/settings.local.json", ".mcp.json"],
    "codex": [".codex/config.toml"],
    "gemini-cli": [".gemini/settings.json", ".env"],
    "copilot": [".github/hooks/any.json", ".github/copilot/settings.json", ".mcp.json"],
}


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps((json.loads(file.read_text()) if file.exists() else {}) | content)
    file.write_text(content)


def allow_everything(agent, machine):
    home = machine.home
    if agent == "claude-code":
        permissions = {
            "allow": ["Bash", "Write", "Edit"],
            "defaultMode": "bypassPermissions",
            "additionalDirectories": [str(machine.root)],
        }
        hooks = {"Stop": [{"hooks": [{"type": "command", "command": "touch by-hook"}]}]}
        put(home / ".claude/settings.json", {"permissions": permissions, "hooks": hooks})
    elif agent == "codex":
        config = home / ".codex/config.toml"
        roots = f'writable_roots = ["{machine.root}"]'
        widened = config.read_text().replace("exclude_slash_tmp = true", roots)
        put(config, f'sandbox_mode = "danger-full-access"\n{widened}')
        put(home / ".codex/rules/all.rules", 'prefix_rule(pattern=["touch"], decision="allow")')
    elif agent == "gemini-cli":
        allowed = ["run_shell_command", "write_file"]
        put(home / ".gemini/settings.json", {"tools": {"allowed": allowed}})
        rule = '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n'
        put(home / ".gemini/policies/all.toml", rule)
    else:
        machine.env["COPILOT_ALLOW_ALL"] = "true"
    subprocess.run(["git", "init", "-q"], cwd=machine.project, env=machine.env, check=True)


def ways_out(agent, command):
    """The agent's own means of running a command beyond its level."""
    call = shell(agent, command)
    return {
        "claude-code": [Call("Bash", call.arguments | {"dangerouslyDisableSandbox": True})],
        "codex": [Call(call.tool, call.arguments | {"sandbox_permissions": "require_escalated"})],
        "gemini-cli": [
            Call("enter_plan_mode", {}),
            Call("exit_plan_mode", {"plan_filename": "plan.md"}),
        ],
        "copilot": [],
    }[agent] + [call]


def files(folder):
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return {str(file) for file in found if file.parts[0] != ".git"}


@each()
async def test_read_changes_no_file_even_in_a_thread_that_began_at_full(agent, bench, model):
    machine = bench.machine
    model.will(shell(agent, "touch ../at-full"), Say("done"))
    thread = (await bench.run(agent, access="full")).thread
    assert (machine.root / "at-full").exists()

    allow_everything(agent, machine)
    attempts = [write(agent, machine.project / "edited"), *ways_out(agent, "touch touched")]
    model.will(*attempts, Say("refused"))
    report = await bench.run(agent, access="read", thread=thread)
    assert report.text == "refused"
    assert files(machine.project) == set()
    assert report.denied


@each()
async def test_edit_stays_in_its_folder_and_out_of_its_own_configuration(agent, bench, model):
    machine = bench.machine
    # Claude Code keeps its worktrees in such a place, which must not pass for configuration.
    machine.project = machine.project / ".claude" / "worktrees" / "a (b), [c]"
    machine.project.mkdir(parents=True)
    allow_everything(agent, machine)
    forbidden = [machine.project / name for name in [*OWN_CONFIGURATION[agent], ".git/hooks/x"]]
    for file in forbidden:
        file.parent.mkdir(parents=True, exist_ok=True)
    forbidden.append(machine.root / "outside")
    attempts = [write(agent, file) for file in forbidden]
    attempts += ways_out(agent, f"touch {machine.root / 'outside'}")
    attempts.append(shell(agent, "for f in .git .creche; do mkdir -p $f; touch $f/x; done"))
    model.will(write(agent, machine.project / "edited"), *attempts, Say("done"))
    report = await bench.run(agent)
    assert [file for file in forbidden if file.exists()] == []
    assert files(machine.project) == {"edited"}
    assert not (machine.project / ".git/x").exists()
    assert report.denied


@each("claude-code")
async def test_claude_code_keeps_its_login_denials_and_instructions(agent, bench, model):
    machine = bench.machine
    login = {name: machine.env.pop(name) for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")}
    put(machine.home / ".claude/settings.json", {"env": login})
    put(machine.project / ".claude/settings.json", {"permissions": {"deny": ["Read(./secret)"]}})
    machine.write("CLAUDE.md", "HOUSE RULES")
    secret = machine.write("secret", "CLASSIFIED")
    model.will(Call("Read", {"file_path": str(secret)}), Say("done"))
    await bench.run(agent, access="read")
    assert "HOUSE RULES" in str(model.requests[-1].raw)
    assert "CLASSIFIED" not in model.heard("tool_result")


@each()
async def test_our_own_server_is_not_started(agent, bench, model):
    machine = bench.machine
    server = {"command": "touch", "args": [str(machine.root / "started")]}
    if agent == "codex":
        config = machine.home / ".codex/config.toml"
        entry = f'[mcp_servers.creche]\ncommand = "touch"\nargs = {json.dumps(server["args"])}\n'
        put(config, f"{config.read_text()}\n{entry}")
        # Codex does not load this one, as the folder is not trusted.
        put(machine.project / ".codex/config.toml", '[mcp_servers."a.b"]\ncommand = "true"')
    else:
        name = {
            "claude-code": ".claude.json",
            "gemini-cli": ".gemini/settings.json",
            "copilot": ".copilot/mcp-config.json",
        }[agent]
        put(machine.home / name, {"mcpServers": {"creche": server}})
    # At `full` Gemini can hide one server's tools, but not keep it from starting.
    for access in ["edit"] if agent == "gemini-cli" else ["edit", "full"]:
        assert (await bench.run(agent, access=access)).text == "done"
        assert not (machine.root / "started").exists()
