"""Has the person's commit hooks judge a worktree's work, by a real `git commit` of it.

That commit is made in the worktree's private repository, in the sandbox, and is then thrown away.
What stays is the message as the hooks left it, and their edits to the files.

Two more commits may have to pass. If the work alters the hooks, its own version must accept it,
since that is what a clone of the branch runs. If it alters the settings of a tool, the hooks must
also pass with those as they were.

Hooks have no network, unless they need it on the files that the worktree began with. So nothing
that an author writes can open the sandbox.
"""

import dataclasses
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

from creche.actors.system.command import Command
from creche.actors.system.disks import DiskWatch
from creche.actors.system.git.command import nul_terminated
from creche.actors.system.sandbox import building
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace.files import remove, scratch
from creche.actors.workspace.git import commits, ignored
from creche.actors.workspace.guard.memory import record_of
from creche.actors.workspace.guard.own_builds import entering, git_config
from creche.actors.workspace.plain_paths import plain_records
from creche.actors.workspace.records import load, save
from creche.actors.workspace.worktree import checkout, tool_settings
from creche.actors.workspace.worktree.ledger import Ledger
from creche.actors.workspace.worktree.lending import Files, lent
from creche.actors.workspace.worktree.persons_hooks import PersonsHooks
from creche.actors.workspace.worktree.setup import WorktreeSetup
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.base.record import Record
from creche.protocol.base.text import as_shown, end_of_output
from creche.protocol.journal.changes import Snapshot
from creche.protocol.journal.commits import HookResult
from creche.protocol.journal.effects import ShellRequest, WorktreeRequest

_OUTPUT_CHARS = 10_000
_MOST_KINDS = 30  # Of file, in a trial.
_NO_TERMINAL = re.compile(r"(?i)/dev/tty|not a (tty|terminal)|inappropriate ioctl")
_NO_PROGRAM = re.compile(
    r"(: |: command |`\S+` )not found|env: .*: No such file|\bENOENT\b|No module named"
    r"|Cannot find (module|package) '[^.]|could not determine executable|npx canceled"
    r"|npm (error|ERR!) request to"
)


class _Change(NamedTuple):
    """A commit to try."""

    parent: str
    tree: str
    on_disk: str  # The same tree, with what `setup` wrote.


class _Terms(Record, frozen=True):
    """How the hooks run. It is settled once for a run and its children."""

    network: bool
    installed_only: bool


async def run(
    worktree: RunWorktree, request: WorktreeRequest, setup: WorktreeSetup
) -> HookResult | None:
    """Gives None if there are no hooks."""
    ledger = await worktree.ledger()
    if ledger.request.branch:
        raise TaskFailed("Hooks run only for work that is to `land`, and not on its own branch.")
    worktree.require_own(request.at)
    hooks = await PersonsHooks.find(worktree.git.at(ledger.workspace))
    if not (hooks.commands(worktree.path) or hooks.configured):
        return None
    await worktree.repository(ledger)  # It mends a lost `.git`, or fails.
    sandbox = await building.for_writing(worktree.git.context, setup.sandbox, worktree.git.home)
    async with ignored.noting_generated(worktree.inside):
        return await _Committer(worktree, ledger, request, setup, hooks, sandbox).run()


@dataclasses.dataclass(frozen=True)
class _Committer:
    worktree: RunWorktree
    ledger: Ledger
    request: WorktreeRequest
    setup: WorktreeSetup
    hooks: PersonsHooks
    sandbox: Sandbox

    async def run(self) -> HookResult:
        start = None
        async with self.worktree.git.lock(str(self._record)):
            terms = load(self._record, _Terms)
            if terms is None:
                terms, start = await self._settle()
                save(self._record, terms)
        committer = self._with_installed_only() if terms.installed_only else self
        if at := self.request.at:
            work = await self.worktree.work(self.ledger, at)
            change = _Change(self.ledger.origin, work.id, _top_of(at))
            return await committer._judge(change, terms.network)
        return start or await committer._try_start(terms.network)

    async def _judge(self, change: _Change, network: bool) -> HookResult:
        """Leaves the change's files, with the hooks' edits."""
        git = self.worktree.inside
        result, change = await self._edit(change, network)
        if result.ok and await self._has_newer_hooks(change, result.replaced):
            result, change = await self._judge_by_own(change, network, result)
        if result.ok and not self.request.own_hooks:
            programs = self.hooks.programs(await self._unignored())
            old = await tool_settings.before(git, change.parent, change.tree, programs)
            if old and not (strict := await self._try(change, network, old)).ok:
                result = strict
        await checkout.restore(git, change.on_disk)
        return result

    async def _edit(self, change: _Change, network: bool) -> tuple[HookResult, _Change]:
        """What the hooks say of a change, and that change with their edits."""
        result = await self._try(change, network)
        if result.timed_out:  # A hook that was stopped may have been halfway through an edit.
            return result, change
        now = await self.worktree.scan(self.ledger)
        return result, _Change(change.parent, _top_of(now.work), _top_of(now))

    async def _has_newer_hooks(self, change: _Change, replaced: Collection[str]) -> bool:
        """Whether the change or its branch has altered any that the person's version `replaced`.

        One that has deleted any is taken to have done with those hooks.
        """
        if not replaced:
            return False
        git = self.worktree.inside
        head = await git.at(self.hooks.checkout).resolve("HEAD") or change.parent
        fork = (await git("merge-base", head, change.parent, check=False)).line or change.parent
        items = (await git("diff-tree", "-r", "-z", "--name-status", fork, change.tree)).items
        changes = zip(items[::2], items[1::2], strict=True)
        statuses = {status for status, path in changes if path in replaced}
        return bool(statuses) and "D" not in statuses

    async def _judge_by_own(
        self, change: _Change, network: bool, persons: HookResult
    ) -> tuple[HookResult, _Change]:
        """Put a change that the person's hooks have accepted to its own version of them."""
        by_own = dataclasses.replace(self, request=replace(self.request, own_hooks=True))
        own, edited = await by_own._edit(change, network)
        if not network and self._is_cut_off and self.sandbox.may_have_cut_off(own.objection):
            return replace(persons, left_out=own.objection), change  # As to fetch a new hook.
        if not own.ok:
            return own, edited
        if edited == change:
            return persons, change
        return await self._edit(edited, network)  # The person's hooks have not seen those edits.

    async def _settle(self) -> tuple[_Terms, HookResult]:
        """How the hooks are to run, and what they then make of the start.

        Those that the person has not installed are left out if no work could pass them.
        """
        network, result = await self._settle_network()
        fewer = self._with_installed_only()
        top = self.worktree.path
        if not result.is_hopeless or fewer.hooks.commands(top) == self.hooks.commands(top):
            return _Terms(network, installed_only=False), result
        left_out = result.objection
        network, result = await fewer._settle_network()
        return _Terms(network, installed_only=True), replace(result, left_out=left_out)

    def _with_installed_only(self) -> "_Committer":
        return dataclasses.replace(self, hooks=dataclasses.replace(self.hooks, installed_only=True))

    async def _settle_network(self) -> tuple[bool, HookResult]:
        """Whether the hooks need the network, and the best that they make of the start."""
        closed = await self._try_start(network=False)
        is_forbidden = self.setup.sandbox and self.setup.sandbox.network is False
        if closed.ok or closed.timed_out or is_forbidden or not self._is_cut_off:
            return False, closed
        opened = await self._try_start(network=True)
        if self._merit_of(opened) > self._merit_of(closed):
            closed = await self._try_start(network=False)  # They may only have had to install.
        return self._merit_of(opened) > self._merit_of(closed), opened

    def _merit_of(self, result: HookResult) -> tuple[bool, ...]:
        """It is the greater, the further a commit has got."""
        gets_through = not self.sandbox.may_have_cut_off(result.objection)
        return result.ok, result.is_about_message, gets_through

    @property
    def _is_cut_off(self) -> bool:
        return self.sandbox.is_enforced and not self.sandbox.network

    @property
    def _record(self) -> Path:
        git = self.worktree.git
        return record_of(dataclasses.replace(git, run_id=git.root_id), "commit hooks")

    async def _try_start(self, network: bool) -> HookResult:
        """Commit some of the starting files again, since most hooks skip an empty commit.

        Those may have come in past the hooks, so an empty one is tried if they object.
        """
        assert self.ledger.base
        origin = self.ledger.origin
        empty = _Change(origin, origin, _top_of(self.ledger.base))
        result = await self._try(empty._replace(parent=await self._without_sample()), network)
        if not (result.ok or result.cause or result.is_about_message):
            has_edited = _top_of(await self.worktree.scan(self.ledger)) != empty.on_disk
            old_faults = "" if has_edited else result.objection
            result = replace(await self._try(empty, network), old_faults=old_faults)
        await checkout.restore(self.worktree.inside, empty.on_disk)
        return result

    async def _without_sample(self) -> str:
        """A commit of the starting files, less the one of each kind that was changed last."""
        git = self.worktree.inside
        origin = self.ledger.origin
        await git("read-tree", "--reset", origin)
        paths = (await git("ls-files", "-z")).items
        log = await git("log", "-z", "-50", "--format=", "--name-only", "--no-renames", origin)
        present = set(paths)
        by_kind: dict[str, str] = {}
        for path in (*filter(present.__contains__, log.items), *paths):
            by_kind.setdefault(os.path.splitext(path)[1], path)
        sample = nul_terminated(list(by_kind.values())[:_MOST_KINDS])
        await git("update-index", "-z", "--force-remove", "--stdin", stdin=sample)
        return await commits.make_own(git, (await git("write-tree")).line, origin, "A trial")

    async def _try(self, change: _Change, network: bool, old: Files | None = None) -> HookResult:
        """Commit a change, in which the person's hooks and any `old` files stand in for its own."""
        git = self.worktree.inside
        top = self.worktree.path
        branch = f"refs/heads/{self.request.branch}"
        await checkout.restore(git, change.on_disk)
        await git("update-ref", branch, change.parent)
        await git("symbolic-ref", "HEAD", branch)
        try:
            await git("read-tree", "--reset", change.tree)
            untracked = await self._untracked()
            unignored = await self._unignored()
            files = (old or {}) | self.hooks.files(top, unignored)
            if self.request.own_hooks:  # It still needs those that only an installation writes.
                files = {path: file for path, file in files.items() if path not in unignored}
            with lent(top, files) as digests:
                replaced = {path: digests[path] for path in sorted(unignored & files.keys())}
                staging = ("update-index", "-z", "--add", "--remove", "--stdin")
                await git(*staging, stdin=nul_terminated(replaced))
                self.hooks.install(top)
                result = await self._commit(network, replaced)
                # No commit would have a file that a hook has made and not staged.
                await checkout.delete(git, sorted(await self._untracked() - untracked))
        finally:
            with trio.CancelScope(shield=True):
                await git("update-ref", "--no-deref", "HEAD", self.ledger.tip)
                await git("update-ref", branch, self.ledger.origin)
        return result

    async def _unignored(self) -> set[str]:
        """The paths that git sees in the worktree, or in the person's checkout."""
        git = self.worktree.inside
        return {*await git.at(self.hooks.checkout).unignored(), *await git.unignored()}

    async def _untracked(self) -> set[str]:
        listing = await self.worktree.inside("ls-files", "-z", "--others", "--exclude-standard")
        return set(listing.items)

    async def _commit(self, network: bool, replaced: dict[str, str]) -> HookResult:
        git = self.worktree.git
        top = self.worktree.path
        message = git.context.secrets.redact(self.request.message or "")
        message_file = top / ".git/COMMIT_EDITMSG"  # Git writes it once `pre-commit` has passed.
        await remove(message_file)

        context = dataclasses.replace(git.context, cwd=str(top), log=self.setup.log)
        context = await entering.enter(context, self.ledger.workspace, str(top))
        context = git_config.with_own_global(context, top)
        disks = DiskWatch.around(context)
        async with scratch(plain_records(git.home, git.run_id)) as folder:
            # People turn hooks off with a `core.hooksPath` of /dev/null, which must stay writable.
            guarded = filter(Path.is_dir, [folder, self.hooks.folder])
            sandbox = entering.opened_to(self.sandbox, top).guarding(*guarded)
            sandbox = dataclasses.replace(sandbox, network=sandbox.network or network)
            context = dataclasses.replace(disks.listening(context), sandbox=sandbox)
            command = Command(await self._git_commit(folder, message), context)
            done = None
            with trio.move_on_after(self.setup.timeout_s):
                done = await command.run()
        if done and done.ok:
            made = await self.worktree.inside("log", "-1", "--format=%B", "HEAD", "--")
            left = git.context.secrets.redact(made.text.strip())
            return HookResult(message=left, replaced=replaced)

        disks.excuse_failure()
        plain = (as_shown(stream.text) for stream in (command.stdout, command.stderr))
        stdout, stderr = map(git.context.secrets.hide, plain)
        output = end_of_output(stdout, stderr, _OUTPUT_CHARS)
        cause = _cause_of(output, sandbox)
        if done is None:
            cause = f"A hook did not end in {self.setup.timeout_s:g} s, and was stopped."
        folder_name = str(self.hooks.folder).removeprefix(f"{self.hooks.checkout}/")
        return HookResult(
            message=message,
            objection=output or f"A hook in {folder_name} failed, and printed nothing.",
            is_about_message=message_file.exists(),
            cause=cause,
            timed_out=done is None,
            replaced=replaced,
        )

    async def _git_commit(self, folder: Path, message: str) -> ShellRequest:
        """A `git commit` that finds the commit hooks in `folder`, and no others anywhere."""
        for event, line in self.hooks.commands(self.worktree.path).items():
            (folder / event).write_text(f"#!/bin/sh\n{line}\n", "utf-8", "surrogateescape")
            (folder / event).chmod(0o755)
        (folder / "message").write_text(f"{message}\n", "utf-8")
        settings = [f"core.hooksPath={folder}", "commit.gpgSign=false", "commit.cleanup=whitespace"]
        settings += [f"hook.{event}.enabled=false" for event in self.hooks.other_events]
        options = [word for setting in settings for word in ("-c", setting)]
        argv = ["git", *options, "commit", "--quiet", "--allow-empty", f"--file={folder}/message"]

        env = {"NO_COLOR": "1", "LEFTHOOK_NO_AUTO_INSTALL": "1"}
        outside = self.worktree.outside(self.ledger)
        if not await commits.has_identity(outside):
            env |= commits.as_creche(outside).env
        return ShellRequest(argv, env=env)


def _top_of(snapshot: Snapshot) -> str:
    return snapshot.trees[""].id


def _cause_of(output: str, sandbox: Sandbox) -> str:
    """Why the hooks could not judge, if their output suggests that."""
    if _NO_TERMINAL.search(output):
        return "A hook wants a terminal, and there is none."
    if _NO_PROGRAM.search(output):
        return (
            "A hook seems to lack a program. A worktree has nothing that git ignores, so that must "
            "be on PATH, or come from a `setup` such as `npm ci`."
        )
    return sandbox.explain(output) or ""
