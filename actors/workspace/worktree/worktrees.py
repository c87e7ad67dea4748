"""A run's worktrees. Each action may be repeated after a crash.

A worktree lies in the folder of the run that made it. A fork of that run lays it out again at the
same path, since its tasks name that path. What each run knows of it is in a `Ledger` of its own.
"""

import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from dataclasses import replace as varied
from pathlib import Path

import msgspec
from msgspec.structs import replace

from creche.actors.home import Home
from creche.actors.system.command import run_within
from creche.actors.system.git.command import GitFailed
from creche.actors.workspace.files import load, save
from creche.actors.workspace.git import branches, diffs, refs, snapshots
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.guard import installs
from creche.actors.workspace.guard.redirection import redirection
from creche.actors.workspace.worktree import apply, checkout
from creche.actors.workspace.worktree.apply import Refused
from creche.actors.workspace.worktree.swap import Swap
from creche.protocol.base.errors import TaskFailed
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.journal.changes import Changes, GitTree, Snapshot, named
from creche.protocol.journal.effects import WorktreeRequest
from creche.protocol.journal.events import run_of

Log = Callable[[bytes], None]


class Update(msgspec.Struct):
    """All that an `update` needs to be done again, once it has begun to change files."""

    effect_id: str
    base: str
    work: str
    tip: str


class Ledger(msgspec.Struct):
    """What one run knows of one worktree."""

    request: WorktreeRequest
    workspace: str  # The top of the checkout that it is a copy of.
    tip: str  # The commit that it began at, or that `commit` last gave.
    base: Snapshot | None = None  # As it was once ready.
    applied: Snapshot | None = None  # Only for one that Creche 0.1 has applied.
    applies: dict[str, Snapshot] = {}  # By effect. Its swap says whether each one stands.
    answers: dict[str, str] = {}  # By effect: the commit that it made, or the apply it reverts.
    by_setup: dict[str, str | None] = {}  # The files that `setup` changed, as git had them before.
    refusal: str | None = None  # Why it must outlast its run.
    final: Snapshot | None = None  # As it was when its run ended,
    heads: dict[str, str] = {}  # and the commit that each folder was at.
    origin: str = ""  # The commit that its work rests on: as `tip`, but `commit` leaves it.
    update: Update | None = None  # The latest,
    conflicts: list[str] = []  # and the files that it left so.

    @property
    def ref(self) -> str:
        """Where its commits go."""
        return f"refs/heads/{self.request.branch}" if self.request.branch else "HEAD"


def ledger_path(home: Home, run_id: str, worktree: str) -> Path:
    return home.records_folder(run_id) / f"{worktree}.worktree"


def path_of(home: Home, worktree: str) -> Path:
    return home.run_folder(run_of(worktree)).resolve() / worktree


@dataclass(frozen=True)
class Worktree:
    """One worktree, as the run of `git` uses it. Its methods raise TaskFailed."""

    git: Git  # In the run's workspace.
    id: str

    @property
    def path(self) -> Path:
        return path_of(self.git.home, self.id)

    async def create(self, request: WorktreeRequest, setup_s: float, log: Log) -> str:
        """Gives the folder in it that stands for the workspace."""
        await self._abandon()  # What a crash has left.
        try:
            return await self._create(request, setup_s, log)
        except TaskFailed:
            await self._abandon()
            raise

    async def _create(self, request: WorktreeRequest, setup_s: float, log: Log) -> str:
        git = self.git
        try:
            repository = await snapshots.find(git)
        except GitFailed as error:
            is_outside = "not a git repository" in str(error)
            raise TaskFailed(
                "A worktree needs a git repository."
                if is_outside
                else f"No worktree can be made. {error}"
            ) from None
        if base := request.base or (request.branch and "HEAD"):
            start = await snapshots.of_commit(git, repository, base)
            heads = {folder: tree.id for folder, tree in start.trees.items()}
            if not await git.resolve(f"{heads['']}^{{commit}}"):
                raise TaskFailed("The repository has no commit to start from. Make one first.")
        else:
            start = await Scan(git, includes_sparse=True).take(repository)
            heads = {folder: await _commit_of(git, start, folder) for folder in start.trees}
        for branch in filter(None, (request.branch, request.backup)):
            await branches.require_new(git, branch)
        self.save(ledger := Ledger(request, repository.top, heads[""], origin=heads[""]))
        await self._lay_out(ledger, start, heads)
        await self.set_up(ledger, start.folder, setup_s, log)
        ledger.base = replace(await self.scan(None), folder=start.folder)
        for delta in await diffs.deltas(git, start, ledger.base) if request.setup else ():
            if not delta.folder:
                ledger.by_setup[delta.path] = delta.old and " ".join(delta.old)
        await refs.pin(git, ledger.base.trees.values(), "working")
        self.save(ledger)
        return str(self.path / start.folder)

    async def revive(self, ledger: Ledger, patch: Path, setup_s: float) -> None:
        """Take up a worktree from the run that this one is a fork of. `patch` is that run's."""
        git, final = self.git, ledger.final
        assert ledger.base and final
        if not (ledger.refusal and self.path.exists()):
            await checkout.discard(git, self.path, [t.git_dir for t in final.trees.values()])
            await self._lay_out(ledger, final, ledger.heads)
            await self.set_up(ledger, ledger.base.folder, setup_s, lambda _: None)
            for folder in ledger.heads:
                await checkout.restore(git.at(self.path / folder), final.trees[folder].id)
            # A repository that was made in the worktree went with it, so only the patch has that.
            if born := [
                f"--include={folder}*" for folder in final.trees.keys() - ledger.heads.keys()
            ]:
                await git.at(self.path)("apply", "--whitespace=nowarn", *born, str(patch))
        await refs.pin(git, ledger.base.trees.values(), "working")
        self.save(replace(ledger, refusal=None, final=None, heads={}))

    async def patch(self) -> tuple[str, tuple[str, ...]]:
        """The patch, and a warning if it is too long to be a value."""
        ledger = await self.ledger()
        changes = await self._keep_patch(ledger, await self.scan(ledger))
        if (patch := Path(changes.patch_path)).stat().st_size <= MAX_VALUE_BYTES // 8:
            return patch.read_bytes().decode(errors="replace"), ()
        return changes.diff, (f"it is too long to give whole. All of it is in {patch}.",)

    async def apply(self, effect_id: str, at: Snapshot | None) -> None:
        ledger = await self.ledger()
        self._require_own(at)
        await self._finish_swaps(ledger)
        self.reclaim_installs(ledger)
        if self._swap(effect_id).side == "new":
            return
        async with self.refusals(
            ledger, "The worktree's change is not applied, so no file was changed"
        ):
            now = await self.scan(ledger, must_be_whole=True)
            await self._keep_patch(ledger, now)
            standing = [s for e, s in ledger.applies.items() if self._swap(e).side == "new"]
            since = standing[-1] if standing else ledger.applied or ledger.base
            assert since
            ledger.applies[effect_id] = wanted = at or now
            await refs.pin(self.git, wanted.trees.values(), "working")
            self.save(ledger)
            workspace = await self.git.at(ledger.workspace).repository()
            await apply.apply(self.git, workspace, since, wanted, now, self._swap(effect_id))

    async def revert(self, effect_id: str) -> None:
        ledger = await self.ledger()
        await self._finish_swaps(ledger)
        if effect_id not in ledger.answers:
            if not (standing := [e for e in ledger.applies if self._swap(e).side == "new"]):
                raise TaskFailed("Nothing of this worktree is applied, so nothing can be reverted.")
            ledger.answers[effect_id] = standing[-1]
            self.save(ledger)
        swap = self._swap(ledger.answers[effect_id])
        try:
            async with self.git.lock((await self.git.repository()).git_dir):
                await apply.move(self.git, swap, "old")
        except Refused as refusal:
            raise TaskFailed(
                f"The change is not taken back, so it is still applied: {refusal}."
            ) from None

    async def commit(self, effect_id: str, message: str) -> str | None:
        ledger, here = await self.ledger(), self.git.at(self.path)
        ref = ledger.ref
        if effect_id not in ledger.answers:
            async with self.refusals(ledger, "Nothing was committed"):
                tree = await self.work(ledger, await self.scan(ledger, must_be_whole=True))
                commit = await here.resolve(ref) or ledger.tip
                if await here.resolve(f"{commit}^{{tree}}") != tree.id:
                    commit = await branches.new_commit(here, tree.id, commit, message)
                if commit == ledger.tip:
                    return None
                await refs.pin(self.git, [GitTree(commit, tree.git_dir)], "kept")
                ledger.answers[effect_id] = ledger.tip = commit
        await here("update-ref", "--no-deref", ref, ledger.answers[effect_id])
        if ledger.request.branch:  # An agent may have gone to another.
            await here("symbolic-ref", "HEAD", ref)
        await here("reset", "--quiet")
        return ledger.answers[effect_id]

    async def restore(self, at: Snapshot) -> None:
        self._require_own(at)
        await self._repository()
        for folder, tree in at.trees.items():
            if await snapshots.repository_at(self.git, str(self.path / folder)):
                await checkout.restore(self.git.at(self.path / folder), tree.id)

    async def work(self, ledger: Ledger, now: Snapshot) -> GitTree:
        """What a commit of `now` is to hold, which is not what only `setup` has made."""
        assert ledger.base
        changed = await diffs.deltas(self.git, ledger.base, now)
        if inside := [delta.path for delta in changed if delta.folder]:
            raise Refused(f"these files belong to other repositories: {named(inside)}")
        worked_on = {delta.path for delta in changed}
        litter = {p: was for p, was in ledger.by_setup.items() if p not in worked_on}
        return await snapshots.edited(self.git.at(self.path), now.trees[""], litter)

    async def back_up(self, ledger: Ledger, now: Snapshot) -> None:
        """Put the work that has not landed on the `backup` branch, as one commit."""
        if not (name := ledger.request.backup):
            return
        git = self.git.at(self.path, **branches.AS_CRECHE)
        tree, branch = (await self.work(ledger, now)).id, await branches.read(git, name)
        if await git.resolve(f"{branch.tip or ledger.origin}^{{tree}}") == tree:
            return
        if branch.tip and not branch.is_by_creche:
            raise TaskFailed(f"somebody has committed to the branch `{name}`")
        message = f"Keep the unfinished work of run {self.git.run_id}"
        commit = (await git("commit-tree", "-p", ledger.origin, "-m", message, tree)).line
        await branches.move(git, branch, commit)

    async def backup(self) -> str | None:
        """The name of its `backup` branch, if that exists."""
        ledger = await self._find_ledger()
        name = ledger and ledger.request.backup
        return name if name and await self.git.resolve(f"refs/heads/{name}") else None

    async def drop_backup(self, ledger: Ledger) -> None:
        if name := ledger.request.backup:
            branch = await branches.read(self.git, name)
            if branch.is_by_creche and not branch.checkout:
                await branches.move(self.git, branch, None)

    async def remove(self) -> None:
        """Its patch is kept. So is all of it, with TaskFailed, if that would not be enough."""
        if not (ledger := await self._find_ledger()):
            return None
        await self._finish_swaps(ledger)
        self.reclaim_installs(ledger)
        if not ledger.base:
            return await self._abandon()
        if not ledger.final and self.path.exists():
            try:
                await self._record_end(ledger)
            except TaskFailed as error:
                raise TaskFailed(f"it is kept in {self.path}, since {error}") from None
        if ledger.refusal and self.path.exists():
            raise TaskFailed(f"it is kept in {self.path}, since {ledger.refusal}.")
        await checkout.discard(self.git, self.path, [t.git_dir for t in ledger.base.trees.values()])
        for suffix in (".base", ".index", ".change", ".applying", ".applied"):  # Of Creche 0.1.
            self.path.with_suffix(suffix).unlink(missing_ok=True)
        return None

    def reclaim_installs(self, ledger: Ledger) -> None:
        """For this worktree and its siblings, any of which may have been installed last."""
        siblings = rf"{re.escape(str(self.path.parent))}/{run_of(self.id)}-\d+"
        installs.reclaim(self.git.context.env, ledger.workspace, siblings)

    async def _record_end(self, ledger: Ledger) -> None:
        assert ledger.base
        scan = Scan(self.git, ledger.base, includes_sparse=True)
        final = await scan.take(await self._repository())
        await self._keep_patch(ledger, final)
        if scan.unread:
            ledger.refusal = f"git cannot read {named(scan.unread)}"
        try:
            await self.back_up(ledger, final)
        except TaskFailed as error:
            ledger.refusal = str(error).rstrip(".")
        for folder, tree in final.trees.items():
            if not tree.git_dir.startswith(f"{self.path}/") and folder in ledger.base.trees:
                head = await self.git.at(self.path / folder).resolve(
                    "HEAD" if folder else ledger.ref
                )
                ledger.heads[folder] = head or ledger.tip
                await refs.pin(
                    self.git, [tree, GitTree(ledger.heads[folder], tree.git_dir)], "working"
                )
        ledger.final = final
        self.save(ledger)

    async def _lay_out(self, ledger: Ledger, start: Snapshot, heads: dict[str, str]) -> None:
        git, branch = self.git, ledger.request.branch
        tip = branch and await git.resolve(f"refs/heads/{branch}")
        if tip and tip != heads[""]:
            raise TaskFailed(f"The branch `{branch}` has moved since.")
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        await refs.pin(git, (start.trees[folder] for folder in heads), "working")
        await checkout.add(git, self.path, start.trees, heads, ledger.workspace)
        if branch:
            await git.at(self.path)("checkout", "--quiet", *["-b"] * (not tip), branch, "--")

    async def set_up(self, ledger: Ledger, folder: str, setup_s: float, log: Log) -> None:
        (self.path / folder).mkdir(parents=True, exist_ok=True)
        await checkout.copy_ignored(
            self.git, ledger.workspace, folder, ledger.request.copy, self.path
        )
        if setup := ledger.request.setup:
            context = varied(self.git.context, cwd=str(self.path / folder), log=log)
            env = redirection(context.env, ledger.workspace, str(self.path))
            try:
                problem = await run_within(replace(setup, env=env), context, setup_s)
            finally:
                self.reclaim_installs(ledger)
            if problem:
                raise TaskFailed(f"The worktree's setup, `{setup.line}`, {problem}")

    def _require_own(self, at: Snapshot | None) -> None:
        if at and at.top != str(self.path):
            raise TaskFailed("`at` must be a checkpoint of this worktree: give it that `cwd`.")

    async def _abandon(self) -> None:
        """Undo a `create` whose worktree no task has been given."""
        ledger = await self._find_ledger()
        if ledger:
            git_dirs = [(await self.git.repository()).git_dir, *refs.repositories(self.git)]
            await checkout.discard(self.git, self.path, git_dirs)
        if ledger and ledger.request.branch:
            await self.git("branch", "--delete", "--force", ledger.request.branch, check=False)
        self._ledger_path.unlink(missing_ok=True)

    @contextlib.asynccontextmanager
    async def refusals(self, ledger: Ledger, outcome: str) -> AsyncIterator[None]:
        """After a failure in the block, the worktree outlasts its run."""
        ledger.refusal = None
        try:
            yield
        except (TaskFailed, OSError) as error:
            ledger.refusal = str(error).rstrip(".")
            kept = f"The worktree is kept in {self.path}, and its patch as {self._patch_path}."
            raise TaskFailed(f"{outcome}: {ledger.refusal}. {kept}") from None
        finally:
            self.save(ledger)

    async def _repository(self) -> Repository:
        if self.path.is_dir() and not os.path.lexists(self.path / ".git"):
            await self.git("worktree", "repair", check=False)
        if found := await snapshots.repository_at(self.git, str(self.path)):
            return found
        raise TaskFailed(f"{self.path} is no longer a worktree")

    async def scan(self, ledger: Ledger | None, must_be_whole: bool = False) -> Snapshot:
        scan = Scan(self.git, ledger.base if ledger else None, includes_sparse=True)
        now = await scan.take(await self._repository())
        if scan.unread and must_be_whole:
            raise Refused(f"git cannot read {named(scan.unread)}")
        return now

    async def _keep_patch(self, ledger: Ledger, now: Snapshot) -> Changes:
        assert ledger.base
        return await diffs.changes(
            self.git, ledger.base, now, self._patch_path, MAX_VALUE_BYTES // 8
        )

    async def _finish_swaps(self, ledger: Ledger) -> None:
        for effect_id in ledger.applies:
            await apply.finish(self._swap(effect_id))

    def _swap(self, effect_id: str) -> Swap:
        return Swap(self.git.home.records_folder(run_of(effect_id)) / f"{effect_id}.swap")

    @property
    def _patch_path(self) -> Path:
        return self.git.home.run_folder(self.git.run_id) / f"{self.id}.patch"

    @property
    def _ledger_path(self) -> Path:
        return ledger_path(self.git.home, self.git.run_id, self.id)

    def save(self, ledger: Ledger) -> None:
        save(self._ledger_path, ledger)

    async def ledger(self) -> Ledger:
        if (ledger := await self._find_ledger()) and ledger.base:
            return ledger
        raise TaskFailed(f"This machine has no record of the worktree {self.path}.")

    async def _find_ledger(self) -> Ledger | None:
        if ledger := load(self._ledger_path, Ledger):
            return ledger
        if not self.path.with_suffix(".base").exists():
            return None
        # Creche 0.1 kept two ids in files beside the worktree.
        repository, found = await self.git.repository(), dict[str, Snapshot]()
        for suffix in (".base", ".applied"):
            if (file := self.path.with_suffix(suffix)).exists():
                tree = GitTree(file.read_text().strip(), repository.git_dir)
                found[suffix] = Snapshot(str(self.path), repository.folder, {"": tree}, None, True)
        base = found[".base"]
        request = WorktreeRequest("create")
        return Ledger(request, repository.top, base.trees[""].id, base, found.get(".applied"))


async def _commit_of(git: Git, snapshot: Snapshot, folder: str) -> str:
    """HEAD, or a commit on top of it that holds the uncommitted work."""
    there, tree = (
        git.at(f"{snapshot.top}/{folder}", **branches.AS_CRECHE),
        snapshot.trees[folder].id,
    )
    head = await there.resolve("HEAD")
    if head and await there.resolve("HEAD^{tree}") == tree:
        return head
    parent = ["-p", head] if head else []
    return (await there("commit-tree", *parent, "-m", "The workspace as it was", tree)).line
