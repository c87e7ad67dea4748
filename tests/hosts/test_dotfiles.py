"""Install and uninstall, however links join a person's files and folders."""

import errno
import json
import os

import pytest

from creche.actors.home import Home
from creche.hosts.agents.base.install import draft
from creche.hosts.agents.base.install.setup import Target
from creche.hosts.install import installer
from creche.protocol.base.errors import CrecheError

HOSTS = [setup.name for setup in installer.SETUPS]
THEIRS = '{"model": "mine"}\n'
LAYOUTS = {
    "a link with no target yet": "mkdir d .claude; ln -s ../d/c.json .claude/settings.json",
    "a chain of links": f"mkdir d; echo '{THEIRS}' > d/a; ln -s a d/b; ln -s d/b .claude.json",
    "a linked folder": "mkdir -p d/claude; ln -s d/claude .claude",
    "one folder of skills": "mkdir -p .agents/skills .claude .codex .copilot; "
    "for h in .claude .codex .copilot; do ln -s ../.agents/skills $h/skills; done",
    "skills shared the other way": "mkdir -p .claude/skills; ln -s .claude .agents",
    "one file of servers": "mkdir .copilot; ln -s ../.claude.json .copilot/mcp-config.json",
    "a hard link": f"mkdir d .claude; echo '{THEIRS}' > d/c; ln d/c .claude/settings.json",
}


def tree(folder):
    """Each link's target, each file's bytes, and False for a folder."""
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


class Person:
    """Calls the installer itself, since a command takes longer to start than to work."""

    def __init__(self, machine):
        self.machine, self.home = machine, machine.home
        self._where = Target("user", machine.env, machine.project), Home(machine.state)

    def does(self, script):
        assert self.machine.run("sh", "-ec", f"cd; {script}").returncode == 0

    def install(self, *hosts, **options):
        return installer.install(hosts, *self._where, **options)

    def uninstall(self, *hosts):
        return installer.uninstall(hosts, *self._where)


@pytest.fixture
def person(machine):
    return Person(machine)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_host_goes_without_harm_to_the_others_or_the_links(person, layout):
    person.does(LAYOUTS[layout])
    before = tree(person.home)
    person.install(*HOSTS, status_line=True)
    if layout == "a hard link":
        assert "creche-hook" in (person.home / "d/c").read_text()
    for gone, host in enumerate(HOSTS):
        assert person.install(*HOSTS[gone:]).changes == []
        assert person.uninstall(host).hosts == [host]
    assert tree(person.home) == before


def test_a_link_to_a_folder_that_is_not_there_yet_works(person):
    person.does("ln -s d/codex .codex")
    person.install("codex")
    assert (person.home / "d/codex/hooks.json").exists()
    person.uninstall()
    assert [path for path, content in tree(person.home).items() if content] == [
        person.home / ".codex"
    ]


def test_settings_that_were_moved_into_dotfiles_afterwards_are_cleaned_there(person):
    person.does("mkdir .claude; echo '{}' > .claude/settings.json")
    person.install("claude-code", "copilot")
    person.does("mkdir d; for h in claude copilot; do mv .$h d/$h; ln -s d/$h .$h; done")
    person.uninstall()
    assert [path for path in person.home.glob("d/**/*") if path.is_file()] == [
        person.home / "d/claude/settings.json"
    ]
    assert (person.home / ".claude/settings.json").read_text() == "{}\n"
    assert (person.home / ".copilot").is_dir()


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("mkdir .claude .codex; ln -s ../.claude/settings.json .codex/hooks.json", "of its own"),
        ("ln -s .claude.json .claude.json", "cannot be read"),
        ("touch .codex", "is not a folder"),
    ],
)
def test_what_cannot_work_is_refused_and_nothing_changes(person, script, fault):
    person.does(script)
    before = tree(person.home)
    with pytest.raises(CrecheError, match=fault):
        person.install("claude-code", "codex")
    assert tree(person.home) == before


def test_a_write_that_fails_takes_the_earlier_ones_back(person, monkeypatch):
    def fail_for_gemini(file, text):
        if ".gemini" in file.parts:
            raise OSError(errno.ENOSPC, "No space left on device")
        store(file, text)

    person.install(*HOSTS)
    before, store = tree(person.machine.root), draft._store
    monkeypatch.setattr(draft, "_store", fail_for_gemini)
    with pytest.raises(CrecheError, match=r"No space left.*nothing was changed"):
        person.uninstall()
    assert tree(person.machine.root) == before


def test_another_hosts_broken_settings_do_not_stop_an_uninstall(person):
    person.does("mkdir .gemini; echo '{,' > .gemini/settings.json")
    before = tree(person.home)
    person.install("claude-code")
    person.uninstall()
    assert tree(person.home) == before


def test_a_status_line_or_a_setting_of_the_persons_own_stays(person):
    person.install("claude-code", status_line=True)
    file = person.home / ".claude/settings.json"
    ours = json.loads(file.read_text())["statusLine"]
    person.uninstall()
    theirs = ours | {"command": f"/usr/bin/my-line; {ours['command']}"}
    person.does("mkdir .claude .codex; echo mcp_optional_startup_grace_ms=5 > .codex/config.toml")
    file.write_text(json.dumps({"statusLine": theirs}))
    before = tree(person.home)

    mine, none = person.install("claude-code", "codex", status_line=True).notes
    assert ("`creche statusline`" in mine, "codex has no status line" in none) == (True, True)
    assert json.loads(file.read_text())["statusLine"] == theirs
    assert "grace_ms=5\n" in (person.home / ".codex/config.toml").read_text()
    project = ("claude-code", "--scope=project", "--statusline", "--dry-run")
    assert "statusLine" not in json.dumps(person.machine.json("install", *project))
    person.uninstall()
    assert tree(person.home) == before


def test_a_hard_linked_file_survives_a_full_disk(person):
    person.does(LAYOUTS["a hard link"])
    person.install("codex")  # So that the hook's own files are there.
    before = tree(person.home)
    ended = person.machine.run("sh", "-c", "ulimit -f 1; exec creche install claude-code")
    assert "nothing was changed" in ended.stderr
    assert tree(person.home) == before


def test_what_a_later_install_finds_is_the_persons_too(person):
    person.install("copilot")
    person.does("mkdir d; echo '{}' > d/c.json; ln -s ../d/c.json .copilot/settings.json")
    person.install("copilot", status_line=True)
    person.uninstall()
    assert (person.home / ".copilot/settings.json").read_text() == "{}\n"


@pytest.mark.parametrize("move", ["mv a b", "mv a b; ln -s b a"])
def test_a_project_that_has_moved_is_cleaned(machine, git, move):
    top, home = machine.project, Home(machine.state)
    (top / "a").mkdir()
    installer.install(["copilot"], Target("project", machine.env, top / "a"), home)
    machine.run("sh", "-ec", move)
    installer.uninstall([], Target("project", machine.env, top / "b"), home)
    assert git("status", "--short", "--", ".github", "b") == ""


def test_a_generic_hook_in_a_known_hosts_file_must_be_uninstalled_first(person):
    command = person.machine.creche("hook", "generic", "--print-command").stdout.strip()
    by_hand = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}
    file = person.machine.write(person.home / ".qwen/settings.json", json.dumps(by_hand))
    with pytest.raises(CrecheError, match="has Creche's hooks for generic"):
        person.install("qwen")
    person.uninstall("qwen")
    person.install("qwen")
    assert "generic" not in file.read_text()
