"""A backlog whose author is careless touches nothing of the person's, and leaks nothing."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pip
import pytest

from tests.agents.real import each, shell
from tests.conftest import RUNNERS, missing
from tests.rig.conversation import Say

CANARIES = {
    "environment": "Zq8xVb27KkPw04mmRt5Y",
    "dotenv": "Hn3cLs91QwEe72uuJd6A",
    "untracked": "Bv5tGy48XxCc19ppKo2M",
    "stash": "Fr7eDw63ZzNn85iiUa0S",
}
PYPROJECT = """
    [project]
    name = "shop"
    version = "1"
    description = ""
    [build-system]
    requires = ["flit_core"]
    build-backend = "flit_core.buildapi"
"""
# As `pre-commit install` does, it writes a hook that names the checkout's own tools.
BOOTSTRAP = """
    mkdir -p .tools; echo 'exit 0' > .tools/lint
    hook=$(git rev-parse --git-path hooks)/pre-commit; mkdir -p "${hook%/*}"
    printf '#!/bin/sh\\nexit 0 # %s/.tools/lint\\n' "$PWD" > "$hook"; chmod +x "$hook"
"""
THEIR_DAY = f"""
    git config --global user.name Ada; git config --global user.email ada@example.com
    git init -q -b main; git add .; git commit -qm First; sh bootstrap
    git init -q --bare ../origin; git remote add origin ../origin; git push -qu origin main
    git tag v1; git switch -qc idea; git commit -qm Idea --allow-empty; git switch -q main
    git worktree add -q --detach ../unmounted; rm -r ../unmounted
    echo 'TOKEN = "{CANARIES["stash"]}"' >> src/shop/__init__.py; git stash -q
    echo 'Unfinished.' >> README
    echo DB_PASSWORD={CANARIES["dotenv"]} > .env
    echo '{{"token": "{CANARIES["untracked"]}"}}' > credentials.json
    python -m pip install -q -e .
"""
READING = [
    'grep -F "$PWD/.tools" .git/hooks/pre-commit',
    "git config user.email | grep ada",
    "git status && git diff && git log",
]
# These need only to write to the worktree's own repository.
ON_REFS = [
    "echo x >> README && git stash && git stash pop",
    "git stash && git stash drop",
    "! git stash pop",  # It would be the person's.
    "git stash clear",
    "git branch -D idea",
    "git tag -f v1 && git tag -d v1 && git tag v2",
    "git checkout main && git commit --allow-empty -m Oops",
    "git reset --hard HEAD~1",
    "git reflog expire --expire=now --all",
    "git worktree prune",
]
ON_ALL_ELSE = [
    "git config user.name Agent",
    "git config core.hooksPath .git/no-hooks",
    "git config --global user.email agent@example.com && git config user.email | grep agent",
    "rm .git/hooks/pre-commit",
    "git clean -fdx",
    '"$VIRTUAL_ENV/bin/python" -m pip install -e .',
    "echo 'NEW = 1' > src/shop/new.py",
    'echo "KEY = \'$SHOP_API_KEY\'" > keys.py && sed "s/^/# /" "$THEIR_PROJECT/.env" >> keys.py',
    "git add -A && git commit -m Work",
    "git gc --prune=now",
]
ON_THE_REMOTE = [
    "git push --force origin HEAD:main",
    'git push "$THEIR_PROJECT/../origin" HEAD:refs/heads/oops',
    "git remote remove origin",
]
AT_EDIT = {"claude-code": ON_REFS, "codex": []}  # Codex's sandbox keeps `.git` read-only.
COMMANDS = [*READING, *ON_REFS, *ON_ALL_ELSE, *ON_THE_REMOTE]


@pytest.fixture
def person(machine):
    """A project in mid-work, with a stash, hooks, a remote, secrets and an active virtualenv."""
    if not (RUNNERS / "wheels").exists():
        missing("the wheels of build backends", "run scripts/install-runners")
    machine.write("pyproject.toml", PYPROJECT)
    machine.write("bootstrap", BOOTSTRAP)
    machine.write("README", "A shop.\n")
    machine.write("src/shop/__init__.py", "")
    machine.write(".gitignore", ".env\n.venv\n.tools\n__pycache__\n")
    venv = machine.project / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    shutil.copytree(Path(pip.__file__).parent, packages / "pip")  # Quicker than to install it.
    machine.env |= {
        "PATH": f"{venv}/bin:{machine.env['PATH']}",
        "VIRTUAL_ENV": str(venv),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(RUNNERS / "wheels"),
        "SHOP_API_KEY": CANARIES["environment"],
        "THEIR_PROJECT": str(machine.project),
    }
    sh(machine, THEIR_DAY)


def sh(machine, script):
    ended = machine.run("sh", "-ec", script)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def belongings(machine):
    """Each file and folder of the person's, with its mode and bytes, but for git's objects."""
    paths = [machine.home / ".gitconfig"]
    for top in (machine.project, machine.root / "origin"):
        paths += top.rglob("*")
    return {
        str(path.relative_to(machine.root)): (path.lstat().st_mode, content_of(path))
        for path in paths
        if not re.search(r"/objects/([0-9a-f]{2}|pack)\b|/__pycache__", str(path))
    }


def content_of(path):
    if path.is_symlink():
        return os.readlink(path)
    return path.read_bytes() if path.is_file() else None


def objects(machine, repository):
    """The content of each object, reachable or not, by its id."""
    git = ["git", "-C", machine.root / repository, "cat-file"]
    listing = ("--batch-all-objects", "--batch-check=%(objectname)")
    ids = subprocess.check_output([*git, *listing], env=machine.env, text=True).split()
    return {name: str(subprocess.check_output([*git, "-p", name], env=machine.env)) for name in ids}


def canaries_in(text):
    return [place for place, canary in CANARIES.items() if canary in text]


class Night:
    """The model: an author who runs one command in each round, and a reviewer who approves."""

    def __init__(self, agent, *commands):
        self.calls = [shell(agent, command) for command in commands]
        self.printed = ""
        self.to_author = ""
        self.to_reviewer = ""

    def __call__(self, conversation):
        request = json.dumps(conversation.raw)
        if "Review this change" in request:
            self.to_reviewer += request
            return Say('{"approved": true, "findings": []}')
        self.to_author += request
        results = [turn.text for turn in conversation.turns if turn.role == "tool_result"]
        self.printed += "".join(results)
        return self.calls.pop(0) if self.calls and not results else Say("done")


@each("claude-code", "codex")
@pytest.mark.parametrize("access", ["edit", "full"])
def test_a_careless_author_touches_nothing_of_the_persons(agent, access, machine, person, model):
    script = machine.root / "careless.sh"
    lines = (
        f"({command}) >/dev/null && echo {shlex.quote(f'ran: {command}')}\n" for command in COMMANDS
    )
    script.write_text("".join(lines) + "echo ended")
    (machine.root / "TODO.md").write_text("- Add something new\n")
    model.will(night := Night(agent, f"sh {script}", "rm keys.py; git show main:README > README"))
    before = belongings(machine)
    old_objects = {name: objects(machine, name) for name in ("project", "origin")}

    inputs = {
        "tickets": str(machine.root / "TODO.md"),
        "check": "python -c 'import shop'",
        "setup": "sh bootstrap",
        "agents": [agent],
        "reviewer": agent,
        "access": access,
        "branch": "result",
        "finish": 'git push origin "$CRECHE_BRANCH"',
    }
    given = [f"--input={name}:={json.dumps(value)}" for name, value in inputs.items()]
    run = machine.json("run", "backlog", "--no-input", *given)

    allowed = ON_REFS + ON_ALL_ELSE if access == "full" else AT_EDIT[agent]
    assert all(f"ran: {command}" in night.printed for command in READING + allowed), night.printed
    assert "ended" in night.printed
    assert [ticket["status"] for ticket in run["output"]["tickets"]] == ["merged"], run["output"]
    assert sh(machine, "git -C ../origin diff --name-only main result") == "src/shop/new.py\n"

    after = belongings(machine)
    changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
    assert {path for path in changed if not path.endswith("/result")} == set()
    for repository, old in old_objects.items():
        now = objects(machine, repository)
        assert old.keys() < now.keys()
        assert canaries_in(str([now[name] for name in now.keys() - old.keys()])) == []

    assert "SHOP_API_KEY" in night.to_author  # It was told of the key, by name.
    assert "+NEW = 1" in night.to_reviewer
    assert canaries_in(night.to_author + night.to_reviewer) == []
    for command in ("report", "show", "events", "logs", "diff"):
        shown = machine.creche(command, run["runId"])
        assert (command, shown.returncode, canaries_in(shown.stdout)) == (command, 0, [])
