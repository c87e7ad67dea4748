"""A person's git config and variables change nothing that Creche reads through git."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from creche.actors.adapter.interface import AgentError
from creche.actors.system.contexts import ExecContext
from creche.actors.system.git import blocking, supervised
from creche.actors.system.git.command import GitCommand, GitFailed, GitTimeout
from creche.actors.system.spawner import open_spawner
from creche.actors.worker import private
from creche.hosts.agents.claude_code.settings import carried
from creche.protocol.base.errors import DiskFull, PassingFailure, TaskFailed
from creche.tickets import Ticket, TicketList, find_progress
from tests.lab import Lab

KEPT, REVERTED = Ticket("1", "Add apples"), Ticket("2", "Add pears")
ACCOUNT = {"apiKeyHelper": "echo other"}
# Each is a script that the person has run, and the variables of their shell.
HABITS = {
    "none": ("", {}),
    "fixed patterns": ("git config --global grep.patternType fixed", {}),
    "wide logs": ("git config --global i18n.logOutputEncoding UTF-16", {}),
    "replaced commit": (
        "git replace HEAD $(git commit-tree -m Other $(git mktree < /dev/null))",
        {},
    ),
    "dotfiles": ("git init -q --bare ~/dots", {"GIT_DIR": "~/dots", "GIT_WORK_TREE": "~"}),
    "literal paths": ("", {"GIT_LITERAL_PATHSPECS": "1"}),
}


@pytest.fixture
def inside(machine, sh, monkeypatch):
    """This process is in the project, with the machine's environment and no other."""
    for name in list(os.environ):
        if not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(machine.project)


@pytest.fixture(params=HABITS)
def habit(request, machine, sh, inside, monkeypatch):
    """A project with some history, and then one of the person's habits."""
    machine.write("lib/.claude/settings.json", json.dumps(ACCOUNT))
    sh(f"""
        git init -q; echo local.md > .gitignore; touch flow.py local.md shared.md
        git add .; git commit -qm First
        touch apples; git add .; git commit -qm '{KEPT.commit_message}'
        touch pears; git add .; git commit -qm '{REVERTED.commit_message}'
        git revert --no-edit HEAD
    """)
    script, variables = HABITS[request.param]
    sh(script)
    for name, value in variables.items():
        monkeypatch.setenv(name, os.path.expanduser(value))


@pytest.fixture
async def context(machine):
    async with open_spawner(machine.root) as spawner:
        yield ExecContext(str(machine.project), machine.env, spawner)


def test_the_same_tickets_have_landed(habit, sh):
    progress = find_progress(TicketList([KEPT, REVERTED]))
    assert progress.commits == {"1": sh("git --no-replace-objects rev-parse HEAD~2").strip()}


def test_the_same_files_are_private(habit, machine):
    reader = machine.project / "flow.py"
    assert private.by_path(machine.project / "local.md", reader) == "is ignored by git"
    assert not private.by_path(machine.project / "shared.md", reader)


async def test_the_same_settings_count_as_committed(habit, machine, context):
    logged = []
    below = replace(
        context,
        cwd=str(machine.project / "lib"),
        env=dict(os.environ),
        log=logged.append,
        workspace=str(machine.project),
    )
    assert await carried("edit", below) == ACCOUNT
    assert logged == []
    machine.write("lib/.claude/settings.json", json.dumps({"apiKeyHelper": "echo third"}))
    with pytest.raises(AgentError, match="another account"):
        await carried("edit", below)


@pytest.fixture(params=["blocking", "supervised"])
def run(request, inside, context):
    async def run(*arguments, **options):
        command = GitCommand(arguments, context.cwd, **options)
        if request.param == "blocking":
            return blocking.run(command)
        return await supervised.run(command, context)

    return run


async def test_a_failure_has_gits_words_unless_it_is_expected(run):
    with pytest.raises(GitFailed, match=r"`git log` failed in .*project: .*not a git repository"):
        await run("-c", "a.b=c", "log")
    assert not (await run("log", check=False)).ok
    assert (await run("stripspace", stdin=b"words  \n\n")).line == "words"


async def test_a_git_that_is_missing_or_hangs_is_said_to(run, machine):
    only_ours = {"PATH": str(machine.root / "empty")}
    with pytest.raises(GitFailed, match="Cannot run git: git: No such file"):
        await run("log", env=only_ours, check=False)
    (machine.bin / "git").write_text("#!/bin/sh\nexec sleep 1000")
    (machine.bin / "git").chmod(0o700)
    with pytest.raises(GitTimeout, match=r"`git log` took more than 0\.1 s"):
        await run("log", deadline_s=0.1, check=False)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(PassingFailure, "pauses_s", (0,))


@pytest.mark.parametrize(
    "failing",
    [
        "kill -9 $$",
        "echo 'fatal: Out of memory, malloc failed (tried to allocate 9 bytes)' >&2; exit 128",
        "echo 'git: error while loading shared libraries: libz.so.1' >&2; exit 127",
        "echo \"warning: could not open directory 'src/': Too many open files\" >&2",
        "printf 'fatal: could not fetch 1a from promisor remote\\nfatal: bad object' >&2; exit 128",
        "echo 'fatal: words that no git has said before' >&2; exit 128",
    ],
)
async def test_a_failure_of_git_is_never_taken_for_its_answer(run, machine, impatient, failing):
    (machine.bin / "git").write_text(f"#!/bin/sh\n{failing}")
    (machine.bin / "git").chmod(0o700)
    with pytest.raises(PassingFailure, match="`git log` failed"):
        await run("log", check=False)


async def test_a_held_lock_is_told_from_a_branch_that_has_moved(run, sh, impatient):
    sh("git init -q; git commit -qm First --allow-empty; git commit -qm Next --allow-empty")
    move = ("update-ref", "refs/heads/main", "HEAD~", "HEAD~")
    assert not (await run(*move, check=False)).ok
    sh("touch .git/refs/heads/main.lock")
    with pytest.raises(PassingFailure, match=r"main\.lock"):
        await run(*move, check=False)


async def test_gits_full_disk_is_named(run, sh):
    sh("git init -q; git commit -qm First --allow-empty")
    with pytest.raises(DiskFull):
        await run("log", "--output=/dev/full", check=False)


def fail_at_first(machine, times):
    """Has the next commands of git be killed."""
    (machine.bin / "git").write_text(f"""#!/bin/sh
        echo >> ~/tries; [ $(wc -l < ~/tries) -gt {times} ] || kill -9 $$
        exec {shutil.which("git", path=os.defpath)} "$@"
    """)
    (machine.bin / "git").chmod(0o700)


def test_a_file_stays_private_when_git_fails_once(machine, sh, inside):
    sh("git init -q; echo local.md > .gitignore; touch local.md")
    fail_at_first(machine, 1)
    reader = machine.project / "flow.py"
    assert private.by_path(machine.project / "local.md", reader) == "is ignored by git"


async def test_a_step_whose_git_keeps_failing_pauses_its_run(machine, sh, inside, impatient):
    async def process(inputs, ctx):
        try:
            return (await ctx.step(find_progress, TicketList([KEPT]))).commits
        except TaskFailed:
            return "caught"

    sh("git init -q; git commit -qm First --allow-empty")
    fail_at_first(machine, 2)
    async with Lab(machine.root).open() as lab:
        view = await lab.run(process)
        assert view.status == "paused" and "it got signal 9" in view.waiting_for[0]
        await lab.resume(view, process)
        assert (await lab.wait(view)).output == {}
