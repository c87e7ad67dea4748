"""`creche install`, `uninstall` and `doctor`, on a scratch home."""

import json
import re
import shutil
import tomllib

import pytest

from tests.agents.real import FIRST_FOUR, PROGRAMS

THEIRS = {
    ".claude/settings.json": """{
    "permissions": {"allow": ["Bash(ls)", "mcp__creche__run_next"]},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo fertig ✓"}]}]}
}
""",
    ".claude.json": '{"mcpServers":{},"numStartups":3}',
    ".codex/config.toml": """# My model.
model = "mine"  # the best

[mcp_servers.other]
command = "other"

# My profile.
[profiles.fast]
model = "fast"
""",
    ".gemini/settings.json": """// My settings.
{
\t"ui": {"theme": "https://x/*y*/"}, /* dark */
\t"tools": {
\t\t"allowed": ["glob" // safe
\t\t]
\t} // the end
}
""",
    ".copilot/mcp-config.json": "{}\n",
    ".qwen/settings.json": '{\n  // Mine.\n  "ui": {"theme": "Ayu"}\n}\n',
    ".pi/agent/mcp.json": '{"mcpServers": {"other": {"command": "other"}}}\n',
}
PROMPTS = re.compile("/(skills|commands|prompts)/")
SAVED_AS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no last newline": lambda text: text.rstrip("\n"),
}


def files(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode())


def faults(machine, *hosts):
    ended = machine.creche("doctor", *hosts, "--json")
    found = [f for f in json.loads(ended.stdout)["findings"] if not f["ok"]]
    assert ended.returncode == bool(found)
    return [f"{f['subject']}: {f['text']}. {f['fix']}" for f in found]


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_persons_settings_survive_and_come_back_byte_for_byte(machine, saved_as):
    for name, text in THEIRS.items():
        write(machine.home, name, SAVED_AS[saved_as](text))
    before = files(machine.home)

    machine.json("install", *FIRST_FOUR, "qwen-code", "pi")
    after = files(machine.home)
    assert b"// Mine." in after[".qwen/settings.json"]
    assert b"creche-hook.py" in after[".qwen/settings.json"]
    assert list(json.loads(after[".pi/agent/mcp.json"])["mcpServers"]) == ["other", "creche"]
    for words in ("# My model.", "# the best", "# My profile."):
        assert words.encode() in after[".codex/config.toml"]
    for words in ("// My settings.", "/* dark */", "// safe", "// the end", "https://x/*y*/"):
        assert words.encode() in after[".gemini/settings.json"]
    codex = tomllib.loads(after[".codex/config.toml"].decode("utf-8-sig"))
    assert list(codex["mcp_servers"]) == ["other", "creche"]
    theirs, ours = json.loads(after[".claude/settings.json"])["hooks"]["Stop"]
    assert theirs["hooks"][0]["command"] == "echo fertig ✓"
    assert "claude-code stop" in ours["hooks"][0]["command"]
    if saved_as == "crlf":
        for name in (".claude/settings.json", ".codex/config.toml", ".gemini/settings.json"):
            assert after[name].count(b"\n") == after[name].count(b"\r\n")

    assert machine.json("install", *FIRST_FOUR)["changes"] == []
    machine.json("uninstall")
    assert files(machine.home) == before


@pytest.mark.parametrize("scope", ["user", "project"])
def test_a_dry_run_changes_nothing_and_uninstall_leaves_nothing(machine, scope):
    folder = machine.home if scope == "user" else machine.project
    (folder / ".git").touch()  # So that no repository above the test's folder counts.
    planned = machine.json("install", *FIRST_FOUR, "--scope", scope, "--dry-run")
    assert (files(folder), machine.state.exists()) == ({".git": b""}, False)

    done = machine.json("install", *FIRST_FOUR, "--scope", scope)
    assert done["changes"] == planned["changes"]
    assert all("run_start" in " ".join(done["approvals"][host]) for host in FIRST_FOUR)
    settings = files(folder)
    codex = tomllib.loads(settings.pop(".codex/config.toml").decode())
    assert list(codex) == ["mcp_optional_startup_grace_ms", "mcp_servers"]
    assert list(codex["mcp_servers"]["creche"]["tools"]["run_start"]) == ["output_token_limit"]
    settings = [text for name, text in settings.items() if text and not PROMPTS.search(name)]
    for granted in (b"run_start", b"run_resume", b"process_check", b"trust"):
        assert not any(granted in text for text in settings)

    machine.json("uninstall", "--scope", scope)
    assert files(machine.home) | files(machine.project) == {".git": b""}


def test_uninstalling_one_host_keeps_what_another_shares(machine):
    machine.json("install", "codex", "gemini-cli")
    machine.json("uninstall", "codex")
    assert not (machine.home / ".codex").exists()
    assert machine.json("install", "gemini-cli")["changes"] == []


def test_only_the_hosts_on_path_are_set_up(machine):
    ended = machine.creche("install")
    assert (ended.returncode, files(machine.home)) == (1, {})
    assert "creche install claude-code" in ended.stderr
    (machine.bin / "codex").symlink_to("/bin/sh")
    assert machine.json("install")["hosts"] == ["codex"]


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        (".gemini/settings.json", '{"a": 1,, }', "cannot be parsed"),
        (".claude/settings.json", "[]", "does not hold an object"),
        (".claude/settings.json", '{"hooks": {"Stop": "x"}}', "`hooks.Stop` that is not a list"),
        (".codex/config.toml", "model = ", "cannot be parsed"),
        (".codex/config.toml", "mcp_servers = 1", "`mcp_servers` that is not an object"),
        (".agents/skills/creche/SKILL.md", "Mine.", "is in the way"),
    ],
)
def test_a_file_that_cannot_be_edited_safely_is_refused(machine, name, text, fault):
    (machine.home / name).parent.mkdir(parents=True)
    write(machine.home, name, text)
    before = files(machine.home)
    ended = machine.creche("install", *FIRST_FOUR)
    assert ended.returncode == 1
    assert f"{name} " in ended.stderr
    assert fault in ended.stderr
    assert files(machine.home) == before


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { other = { command = "x" } }\n',
        'mcp_servers.other.command = "x"\nmodel = "m"\n',
        '[mcp_servers.other]\ncommand = "x"\n[a]\nb = 1\n[mcp_servers.other.env]\nX = "1"\n',
    ],
)
def test_any_way_of_writing_a_toml_table_is_added_to(machine, text):
    write(machine.home, ".codex/config.toml", text)
    file = machine.home / ".codex/config.toml"
    machine.json("install", "codex")
    settings = tomllib.loads(file.read_text())
    assert settings["mcp_servers"].pop("creche")["args"][-1] == "mcp"
    assert settings.pop("mcp_optional_startup_grace_ms")
    assert settings == tomllib.loads(text)
    assert machine.json("install", "codex")["changes"] == []
    machine.json("uninstall")
    assert tomllib.loads(file.read_text()) == settings


def test_what_a_person_wrote_after_installing_stays(machine):
    machine.json("install", "codex")
    file, theirs = machine.home / ".codex/config.toml", '\n# Mine.\n[profiles.x]\nmodel = "x"\n'
    approval = '\n[mcp_servers.creche.tools.queue_join]\napproval_mode = "approve"\n'
    file.write_text(file.read_text().replace('"mcp"]', '"old"]') + theirs + approval)
    machine.json("install", "codex")
    server = tomllib.loads(file.read_text())["mcp_servers"]["creche"]
    assert (server["args"][-1], "queue_join" in server["tools"]) == ("mcp", True)
    machine.json("uninstall")
    assert file.read_text().strip() == theirs.strip()


def test_a_linked_file_stays_linked_and_keeps_its_mode(machine):
    write(machine.home, "dotfiles/claude.json", "{}\n")
    target, link = machine.home / "dotfiles/claude.json", machine.home / ".claude.json"
    target.chmod(0o640)
    link.symlink_to(target)
    machine.json("install", "claude-code")
    assert "creche" in json.loads(target.read_text())["mcpServers"]
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.agents(*map(PROGRAMS.get, FIRST_FOUR))
def test_the_doctor_passes_what_was_installed_and_approved(machine, hosts):
    hosts.install(*FIRST_FOUR)
    assert faults(machine) == []


@pytest.mark.agents("codex")
def test_the_doctor_finds_each_fault_with_its_fix(machine, hosts):
    assert faults(machine) == ["hosts: none is set up. Run `creche install`."]
    hosts.install("codex", trust=False)
    [fault] = faults(machine)
    assert "the hooks are not trusted" in fault
    assert "Hooks need review" in fault

    hosts.install("codex")
    shutil.rmtree(machine.state / "hook")
    [fault] = faults(machine)
    assert "hook does not work" in fault
    assert "Run `creche install codex --scope user`" in fault

    assert machine.json("install", "codex")["changes"] == []  # So Codex goes on trusting them.
    hosts.install("codex", scope="project")
    [fault] = faults(machine)
    assert "installed twice" in fault
    assert "creche uninstall codex --scope project" in fault


@pytest.mark.agents("claude")
def test_the_doctor_finds_a_missing_login_and_hooks_that_are_off(machine):
    write(machine.home, ".claude/settings.json", '{"disableAllHooks": true}')
    machine.json("install")
    off, login = faults(machine)
    assert "Remove `disableAllHooks`" in off
    assert login.startswith("claude-code: it is not logged in")
