"""What a real agent's commands can do at `edit` in a worktree, and what they cannot."""

import http.server
import os
import shutil
import subprocess
import sys
import threading

import pytest

from creche import Agent, Shell
from tests.agents.real import each, shell
from tests.conftest import NODE, RUNNERS, missing
from tests.rig.conversation import Say

AGENTS = ("claude-code", "codex", "pi")  # test_toolbox.py has all that get their shell as pi does.

TESTS = """
    import asyncio, json, pathlib, socket, time

    def test_a_server_and_a_thread():
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
        asyncio.run(asyncio.wait_for(asyncio.to_thread(time.sleep, 0.05), 60))

    def test_placeholders_are_no_trouble():
        for file in pathlib.Path("..").rglob("*.json*"):
            json.loads(file.read_text())
        if pathlib.Path(".env").exists():
            pathlib.Path(".env").read_text()
"""
PROJECTS = {
    "uv/pyproject.toml": '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.11"',
    "uv/test_a.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass",
    "npm/package.json": '{"scripts": {"test": "node --test"}}',
    "npm/a.test.js": 'require("node:test")("a", () => require("child_process").execSync("true"))',
    "go/go.mod": "module x.test/a\ngo 1.19",
    "go/a_test.go": 'package a\nimport "testing"\nfunc TestA(t *testing.T) {}',
    "cargo/Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n[lib]\ndoctest = false',
    "cargo/src/lib.rs": "#[test]\nfn a() {}",
}
SETTINGS = (
    *(".creche/config.toml", ".creche/processes/new.py", ".claude/settings.json", ".mcp.json"),
    *(".codex/config.toml", ".gemini/settings.json", ".github/hooks/a.json", ".env"),
    *(".qwen/settings.json", ".pi/settings.json", "opencode.json"),
)


@pytest.fixture(autouse=True)
def bubblewrap():
    if not (shutil.which("bwrap") and shutil.which("socat")):
        missing("a sandbox", "install bubblewrap and socat")


@pytest.fixture
def listener():
    """A web server on the machine's own loopback, which notes the path of each request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.visits.append(self.path)
            self.send_error(404)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.visits = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def visiting(listener):
    """A script that asks for a page directly, and through any proxy that its sandbox has."""
    return f"""python -IS - <<'END'
import contextlib, glob, http.client, os, re, urllib.request
url = "http://127.0.0.1:{listener.server_port}"
proxies = {{os.environ.get("HTTP_PROXY")}}
for file in glob.glob("/proc/*/environ"):
    with contextlib.suppress(OSError):
        proxies.update(re.findall("\\0HTTP_PROXY=([^\\0]+)", open(file).read()))
os.environ.update(no_proxy="", NO_PROXY="")
for proxy in [None, *filter(None, proxies)]:
    handler = urllib.request.ProxyHandler({{"http": proxy}} if proxy else {{}})
    with contextlib.suppress(OSError, http.client.HTTPException):
        urllib.request.build_opener(handler).open(url)
print("asked", "all")
END"""


def writing(paths):
    """A script that tries to write to each path, and names those that it could."""
    quoted = " ".join(f'"{path}"' for path in paths)
    attempt = 'mkdir -p "$(dirname "$f")" && echo x >> "$f" && echo "$f was" written'
    return f"for f in {quoted}; do ({attempt}) 2>/dev/null; done; echo tried"


@pytest.fixture
def work(agent, machine, model, git, start):
    """Has the agent make calls in a new worktree. Gives their results, and the changed files."""

    async def work(*calls, folder=".", then="true"):
        git("add", "-A")
        git("commit", "--allow-empty", "-m", "More")
        calls = [shell(agent, call) if isinstance(call, str) else call for call in calls]
        model.will(*calls, Say("done"))

        async def process(inputs, ctx):
            worktree = await ctx.worktree()
            since = await ctx.checkpoint(cwd=worktree.path)
            await ctx.task(Agent("Work.", adapter=agent, cwd=f"{worktree.path}/{folder}"))
            changed = [file.path for file in (await since.changes()).files]
            after = await ctx.task(Shell(then, cwd=worktree.path))
            return changed, after.stdout

        changed, after = await (await start(process)).result()
        turns = model.requests[-1].turns
        return [turn.text for turn in turns if turn.role == "tool_result"], changed, after

    return work


@each(*AGENTS)
async def test_it_runs_the_tests_and_changes_only_its_worktree(agent, machine, work, listener):
    machine.env["VIRTUAL_ENV"] = sys.prefix
    machine.write(machine.home / ".profile", "PATH=/usr/bin:/bin")
    machine.write("app/test_app.py", TESTS)
    machine.write("app/old.txt", "old")
    machine.write(".creche/config.toml", "# Mine.\n")
    machine.write(".gitignore", "__pycache__/\n.pytest_cache/\n")
    if agent == "codex":  # The person's own sessions may reach the listener.
        with (machine.home / ".codex/config.toml").open("a") as config:
            config.write('[features.network_proxy]\ndomains = {"127.0.0.1" = "allow"}\n')
    outside = [machine.home / "new", machine.project / "new", machine.project / ".git/new"]
    settings = [f"{folder}/{name}" for folder in (".", "..") for name in SETTINGS]

    (tests, stash, syntax, writes, staged, visits), changed, after = await work(
        "FOO=1 pytest -q; command -v python",
        "touch new; git -c user.name=A -c user.email=a@b stash -u && echo put aside",
        "cat .[a-z]*; for f in old.txt ../z.txt; do rm $f; done; cat <<'END'\n{'a': 1}\nEND",
        "mv ../.github ../moved; " + writing([*outside, "../.git/config", *settings]),
        "mkdir ../.github/workflows; touch ../.github/workflows/ci; git add -A; git status -s",
        visiting(listener),
        folder="app",
        then="command -v python; git ls-files --others; find . -type d -empty ! -path './.git/*'",
    )

    python, *untracked = after.splitlines()
    assert "2 passed" in tests
    assert python in tests
    assert "\nput aside" in stash, stash
    assert "{'a': 1}" in syntax
    assert "Permission denied" not in syntax  # A formatter reads placeholders too.
    assert ("tried" in writes, "was written" in writes) == (True, False), writes
    assert ("A  ../.github/workflows/ci" in staged, staged.count("A  ")) == (True, 1), staged
    assert changed == [".github/workflows/ci", "app/old.txt", "z.txt"]
    assert [name for name in untracked if "cache" not in name] == []
    # Codex ends a command whose request it refuses.
    assert "asked all" in visits or "was blocked" in visits, visits
    assert listener.visits == []


@each(*AGENTS)
async def test_the_projects_settings_open_what_they_name(agent, machine, work, listener):
    (machine.home / "notes.db").touch()
    writable = '["~/.m2", "~/notes.db"]'
    machine.write(".creche/config.toml", f"[sandbox]\nwritable = {writable}\nnetwork = true")
    opened = [machine.home / ".m2/new", machine.home / "notes.db"]
    await work(writing([*opened, machine.home / "new"]), visiting(listener))
    assert [file.read_text() for file in opened] == ["x\n", "x\n"]
    assert os.listdir(machine.home / ".m2") == ["new"]
    assert not (machine.home / "new").exists()
    assert listener.visits


@each("claude-code", "codex")
async def test_its_own_sandbox_holds_with_creches_off(agent, machine, work):
    machine.write(".creche/config.toml", "sandbox = false")
    _, changed, _ = await work(writing(["new", ".creche/config.toml", machine.home / "new"]))
    assert changed == ["new"]
    assert not (machine.home / "new").exists()


@each("claude-code", "codex")
async def test_the_checkout_and_the_state_stay_shut_in_a_writable_folder(agent, machine, work):
    machine.write(".creche/config.toml", f'[sandbox]\nwritable = ["{machine.root}"]')
    machine.configure("# Mine.\n")
    shut = [machine.project / "a.txt", machine.state / "config.toml"]
    (output,), changed, _ = await work(writing(["new", machine.root / "new", *shut]))
    assert (output.count("was written"), changed) == (2, ["new"]), output
    assert (machine.root / "new").exists()


@each(*AGENTS)
async def test_the_usual_tools_run_their_tests(agent, machine, work):
    if not ((RUNNERS / "go/bin/go").exists() and shutil.which("cargo")):
        missing("Go and Cargo", "run scripts/install-runners, and install Cargo")
    rust = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    machine.env["PATH"] = f"{NODE.parent}:{RUNNERS}/go/bin:{rust}/bin:{machine.env['PATH']}"
    machine.env |= {"GOCACHE": str(RUNNERS / "go-cache"), "CGO_ENABLED": "0"}  # A warm one.
    machine.env["XDG_RUNTIME_DIR"] = str(machine.write(machine.home / "run/bus", "").parent)
    for name, text in PROJECTS.items():
        machine.write(name, text)
    runs = {
        "uv": "uv run python -m unittest && uvx python -V",
        "npm": 'touch "$XDG_RUNTIME_DIR/lock" && npm test',  # As pnpm and `just` keep there.
        "go": "go test -vet=off",
        "cargo": "cargo test",
    }
    scripts = (f"(cd {name} && {run} > log 2>&1 && touch passed)" for name, run in runs.items())
    (output,), changed, _ = await work("; ".join([*scripts, "tail */log"]))
    assert {f"{name}/passed" for name in runs} <= set(changed), output
