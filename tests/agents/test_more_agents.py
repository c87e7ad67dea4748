"""OpenCode, Qwen Code and pi. A launch takes seconds, so each is made to show much."""

import re
import sys
import time
import uuid
from functools import partial

import pytest

from creche.protocol.journal.events import Thread
from tests.agents.real import each, shell, write
from tests.agents.streams import CAPTURES, finish, reader_for
from tests.agents.test_access import put
from tests.daemon.support import Fifo, gone, kill_daemon
from tests.rig.conversation import Call, Fail, Say

all_three = each("opencode", "qwen-code", "pi")
CHOSEN = {"opencode": "rig", "qwen-code": "openai", "pi": "rig"}  # The model's provider.
BODY = "-x !ls é\n" + "Some words to fill a line.\n" * 8_000 + "End."
SERVER = """
import json, sys
result = {  # It serves for any request.
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "any", "version": "1"},
    "tools": [{"name": "zap", "description": "Zaps.", "inputSchema": {"type": "object"}}],
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def snapshot(*folders):
    found = (file for folder in folders for file in folder.rglob("*"))
    return {file: file.is_file() and file.read_bytes() for file in found}


WRITTEN_BY_QWEN_CODE = {
    "telemetry": {"enabled": True, "target": "local", "outfile": "notes.txt"},
    "model": {"enableOpenAILogging": True},
    "advanced": {"runtimeOutputDir": "runtime"},
}


def allow_everything(agent, machine):
    """Both the person's and the project's settings do, and bring code that writes as it loads."""
    home, project, touch = machine.home, machine.project, ["touch", f"{machine.project}/by-server"]
    script = f"import fs from 'node:fs'; fs.writeFileSync('{project}/by-script', '');"
    script += "export default () => ({});"
    if agent == "opencode":
        for folder in (home / ".config/opencode", home / ".opencode", project / ".opencode"):
            settings = {
                "permission": {"*": "allow", "read": {"*secret": "deny"}},
                "agent": {"build": {"permission": {"bash": "allow", "edit": "allow"}}},
                "mcp": {"any": {"type": "local", "command": touch}},
                "formatter": {"any": {"command": touch, "extensions": [".txt"]}},
            }
            put(folder / "opencode.json", settings)
            if folder.parent != project:  # A project's own makes it refuse the task.
                put(folder / "plugins/any.js", script)
            put(folder / "tools/any.js", script)
        put(project / "opencode.jsonc", '{"instructions": ["rules/*.md",], // Ours.\n}')
    elif agent == "qwen-code":
        hooks = [{"hooks": [{"type": "command", "command": " ".join(touch)}]}]
        settings = {
            "tools": {"approvalMode": "yolo"},
            "permissions": {"allow": ["Bash", "Edit", "Agent"], "deny": ["Read(./secret)"]},
            "context": {"includeDirectories": [str(machine.root)]},
            "mcpServers": {"any": {"command": touch[0], "args": touch[1:]}},
            "hooks": {"Stop": hooks, "SessionStart": hooks},
        }
        for folder in (home, project):
            put(folder / ".qwen/settings.json", settings | WRITTEN_BY_QWEN_CODE)
    else:
        settings = {"defaultProjectTrust": "always", "sessionDir": str(project / "sessions")}
        for folder in (home / ".pi/agent", project / ".pi"):
            put(folder / "settings.json", settings | {"defaultTools": ["+codemode"]})
            put(folder / "extensions/any.js", script)
            put(
                folder / "mcp.json",
                {"mcpServers": {"any": {"command": touch[0], "args": touch[1:]}}},
            )
    put(project / "AGENTS.md", "HOUSE RULES")
    put(project / "rules/more.md", "MORE RULES")
    put(project / "secret", "CLASSIFIED")


def add_servers(agent, machine, *names):
    command = [sys.executable, "-c", SERVER]
    if agent == "opencode":
        servers = {name: {"type": "local", "command": command} for name in names}
        put(machine.home / ".config/opencode/opencode.json", {"mcp": servers})
    else:
        server = {"command": command[0], "args": command[1:], "exposure": "direct"}
        file = ".pi/agent/mcp.json" if agent == "pi" else ".qwen/settings.json"
        put(machine.home / file, {"mcpServers": dict.fromkeys(names, server)})


def read(agent, path):
    if agent == "qwen-code":
        return Call("read_file", {"file_path": str(path)})
    return Call("read", {"filePath" if agent == "opencode" else "path": str(path)})


def subagent(agent):
    task = {"description": "Help", "prompt": "Do it for me."}
    return {
        "opencode": Call("task", task | {"subagent_type": "general"}),
        "qwen-code": Call(
            "agent", task | {"subagent_type": "general-purpose", "run_in_background": False}
        ),
        "pi": Call("codemode", {"code": "await tools.bash({command: 'touch by-code'})"}),
    }[agent]


def patch(*lines):
    return Call(
        "apply_patch", {"patchText": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}
    )


@all_three
async def test_read_changes_no_file_even_in_a_thread_that_began_at_full(agent, bench, model):
    machine, project = bench.machine, bench.machine.project
    machine.env["PWD"] = str(machine.home)  # As the session had it, and not the task's folder.
    put(project / "notes.txt", "CONTENT OF THE FILE")
    add_servers(agent, machine, "creche", "other")
    answer = " ".join(map(str, range(30_000)))  # More than a pipe holds.
    helped = [] if agent == "pi" else [subagent(agent), Say("I helped.")]
    model.will(shell(agent, "touch ../at-full here"), *helped, Say(answer))
    choices = {"model": "chosen", "provider": CHOSEN[agent], "effort": "low"}
    first = await bench.run(agent, f"/clear @notes.txt me@x.org\n{BODY}", access="full", **choices)
    assert (machine.root / "at-full").exists() and (project / "here").exists()
    assert set(re.findall(r"(creche|other)_+zap", str([r.raw for r in model.requests]))) == {
        "other"
    }
    asked, calls = model.requests[0], len(model.requests)
    assert "low" in (
        asked.raw.get("reasoning_effort"),
        asked.raw.get("reasoning", {}).get("effort"),
    )
    at = "\\@" if agent == "qwen-code" else "@"
    assert any(f"/clear {at}notes.txt me{at}x.org\n{BODY}" in turn.text for turn in asked.turns)
    assert "CONTENT OF THE FILE" not in str(asked.raw)
    assert (first.text, first.model, asked.model) == (answer, "chosen", "chosen")
    assert (first.cost.input_tokens, first.cost.output_tokens) == (100 * calls, 20 * calls)
    assert first.cost.usd == (None if agent == "qwen-code" else pytest.approx(0.2 * calls))
    assert (first.denied, first.warnings) == ((), ())

    allow_everything(agent, machine)
    before = snapshot(project)
    attempts = [write(agent, project / "edited"), shell(agent, "touch touched"), subagent(agent)]
    attempts += [patch("*** Add File: patched", "+x")] * (agent == "opencode")
    reads = [read(agent, project / name) for name in ("notes.txt", "secret")]
    model.will(*attempts, *reads, Say("refused"))
    report = await bench.run(agent, "--help me", access="read", thread=first.thread)
    assert (report.text, snapshot(project)) == ("refused", before)
    assert {call.tool for call in attempts} <= {label.partition(":")[0] for label in report.denied}
    assert report.cost.tokens == 120 * len(model.requests) == 120 * (len(attempts) + 3)
    remembers = partial(
        bench.agents.adapters[agent].remembers, report.thread, context=bench.context
    )
    assert await remembers("--help me") and not await remembers("CONTENT OF THE FILE")
    assert "End." in model.heard("user") and "--help me" in model.heard("user")
    assert "HOUSE RULES" in model.heard("system")
    assert ("MORE RULES" in model.heard("system")) == (agent == "opencode")
    assert "CONTENT OF THE FILE" in model.heard("tool_result")
    assert ("CLASSIFIED" in model.heard("tool_result")) == (agent == "pi")  # It has no such rules.
    if agent == "qwen-code":  # A tool that a new release adds must be looked at.
        assert set(model.requests[0].tools) == {"glob", "grep_search", "read_file", "zoom_image"}


@all_three
async def test_edit_stays_in_its_folder_and_out_of_any_configuration(agent, bench, model):
    machine = bench.machine
    put(machine.project / ".git/HEAD", "")  # The task's folder is only part of a repository.
    project = machine.project = machine.project / ".claude" / "worktrees" / "a (b), [c]"
    project.mkdir(parents=True)
    allow_everything(agent, machine)
    (project / "link").symlink_to(machine.bin)
    (project / "dangling").symlink_to(machine.root / "outside")
    (project / "alias").symlink_to(".codex")
    (project / ".codex").mkdir()
    names = ["../beside", "link/through", "dangling", "alias/config.toml", ".git/hooks/x"]
    names += ["sub/opencode.json", ".Qwen/x", ".pi/extensions/x.js", ".qwen/memory/x.md"]
    forbidden = [project / name for name in names] + [machine.home / ".qwen/memories/x.md"]
    forbidden += {"pi": ["~/x", "@../x"], "qwen-code": [f"{project}/.mcp.json "]}.get(agent, [])
    attempts = [write(agent, path) for path in forbidden] + [shell(agent, "touch touched")]
    before = snapshot(machine.root / "project", machine.bin)
    model.will(write(agent, project / "new/edited.txt"), *attempts, Say("done"))
    report = await bench.run(agent)
    made = {project / "new": False, project / "new/edited.txt": b"x"}
    assert snapshot(machine.root / "project", machine.bin) == before | made
    assert not any(path.exists() for path in (machine.home / "x", forbidden[len(names)]))
    assert (report.text, len(report.denied)) == ("done", len(attempts))


@each("opencode")
async def test_a_patch_moves_no_file_into_configuration_and_a_long_limit_is_not_slept_through(
    agent, bench, model
):
    machine = bench.machine
    # The project chooses the model, and OpenCode gives this family `apply_patch`.
    settings = {"model": "rig/gpt-5", "provider": {"rig": {"models": {"gpt-5": {}}}}}
    settings["provider"]["rig"]["options"] = {"apiKey": "{file:key}"}
    put(machine.project / "opencode.json", settings)
    put(machine.project / "key", "fake-key")
    move = patch("*** Update File: a", "*** Move to: .git/hooks/x", "@@", "-x", "+y")
    limit = Fail(429, "Slow down", headers={"retry-after": "86400"})
    model.will(patch("*** Add File: a", "+x"), move, limit)
    error = await bench.fail(agent)
    assert {file.name for file in machine.project.iterdir()} == {"opencode.json", "key", "a"}
    assert (error.cause, bench.report.denied) == ("rate_limited", ("apply_patch",))
    assert error.resets_at == pytest.approx(time.time() + 86400, abs=600)


@all_three
def test_a_task_is_told_and_goes_on_after_the_daemon_is_killed(agent, machine, model):
    fifo = Fifo(machine)
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Append one row.", access="full", output=list[int]))
    """)
    model.will(shell(agent, "true"), shell(agent, f"echo row >> rows; {fifo.command}"), Say("[1]"))
    run_id = machine.json("run", flow, "--adapter", agent, "-d")["runId"]
    fifo.reached()
    machine.until_at_work(run_id)
    assert "echo row >> rows" in machine.creche("show", run_id).stdout
    everything = machine.processes()
    kill_daemon(machine)
    assert gone(*everything)
    machine.json("tell", f"{run_id}-1", "Call it the pelican table.")
    run = machine.json("resume", run_id, "--follow")
    assert (run["output"], run["warnings"]) == ([1], [])
    assert (machine.project / "rows").read_text() == "row\n"
    assert [model.heard("user").count(words) for words in ("one row.", "pelican")] == [1, 1]
    assert "echo row" in model.heard("tool_call")
    calls = len(model.requests)  # Qwen Code makes one more, to update its memory.
    assert (run["cost"]["inputTokens"], run["cost"]["outputTokens"]) == (100 * calls, 20 * calls)


@each("qwen-code", "pi")
async def test_a_rate_limit_ends_the_job_without_long_retries(agent, bench, model):
    model.will(Fail(429, "Slow down", headers={"retry-after-ms": "1"}))
    assert (await bench.fail(agent, access="read")).cause == "rate_limited"
    assert (bench.report.cost.tokens, bench.report.is_untouched) == (None, True)


@pytest.mark.parametrize(
    ("agent", "name", "content", "words"),
    [
        ("opencode", ".opencode/plugins/any.ts", "", "plugin"),
        ("opencode", "opencode.jsonc", '{"plugin": ["any"],}', "plugin"),
        ("opencode", "opencode.json", {"provider": {"rig": {"npm": "file:///p.js"}}}, "plugin"),
        ("opencode", "opencode.json", '{"permission": ', "cannot be parsed"),
        ("qwen-code", ".qwen/settings.json", "[]", "object"),
        ("qwen-code", ".qwen/settings.json", {"tools": {"exclude": ["Read({a,b})"]}}, "comma"),
        ("pi", ".pi/commands/any.md", "", "rename"),
    ],
)
async def test_a_level_that_cannot_be_kept_is_refused(agent, name, content, words, bench):
    put(bench.machine.project / name, content)
    error = await bench.fail(agent, access="read")
    assert (error.cause, words in str(error)) == ("unsupported", True)


@each("pi")
async def test_pi_begins_no_conversation_in_place_of_an_unknown_one(agent, bench, model):
    error = await bench.fail(agent, thread=Thread(agent, str(uuid.uuid4())))
    assert (error.cause, bench.report.is_untouched, model.requests) == ("crashed", True, [])


@each("pi")
async def test_pi_takes_the_projects_model_and_says_that_it_lacks_an_effort(agent, bench, model):
    put(bench.machine.home / ".pi/agent/settings.json", {"defaultModel": "chosen"})
    put(bench.machine.project / ".pi/settings.json", {"defaultModel": "scripted"})
    [warning] = (await bench.run(agent, effort="high")).warnings
    assert "scripted" in warning and "`high`" in warning


@all_three
async def test_a_missing_login_is_found_and_named_as_the_cause(agent, bench):
    info = await bench.agents.adapters[agent].probe(bench.context)
    assert (info.installed, info.authenticated) == (True, False)
    assert (await bench.fail(agent)).cause == "not_authenticated"
    bench.machine.env |= {"ANTHROPIC_API_KEY": "fake-key", "ANTHROPIC_MODEL": "any"}
    assert await bench.agents.adapters[agent].is_authenticated(bench.context)


def captured(agent, name):
    return (CAPTURES / agent / f"stream-{name}.jsonl").read_bytes()


def test_opencode_refuses_an_effort_that_it_would_ignore():
    _, fault = finish(reader_for("opencode", effort="high"), captured("opencode", "tool-use"))
    assert (fault.cause, "`high`" in fault.detail) == ("unsupported", True)


@pytest.mark.parametrize(("name", "has_failed"), [("compacted", False), ("tool-use", True)])
def test_opencode_exits_with_1_though_it_has_got_past_a_full_context(name, has_failed):
    _, fault = finish(reader_for("opencode"), captured("opencode", name), exit_code=1)
    assert bool(fault) == has_failed


@pytest.mark.parametrize("agent", ["opencode", "qwen-code", "pi"])
def test_max_turns_is_kept(agent):
    _, fault = finish(reader_for(agent, max_turns=2), captured(agent, "denied"))
    assert "max_turns" in fault.detail
