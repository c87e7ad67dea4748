"""A checkpoint against `git status`, and a worktree against `git worktree add`.

The repository has 20,000 files of 1 KiB in 400 folders, packed, with a fresh index. Five files are
edited, one is deleted and one is untracked. Each of Creche's samples is a new run in the daemon,
whose process times its own `await`. Git's are of the whole program. They take turns.

A run reads the workspace as it starts, so a file is edited again before each checkpoint, and before
each `git status`. A checkpoint must differ from HEAD in just those seven files, and hold that edit.
A worktree must have every file, and Creche's the uncommitted work too. Removing it is not timed.
"""

import itertools
import random

import trio

from bench.flows import append, survey
from bench.lab import Lab, Machine
from bench.results import interleave, median, require

_EDITED = [f"src/{n}/{n}.txt" for n in range(5)]
_DELETED, _UNTRACKED = "src/5/5.txt", "notes.txt"
_CHANGED = sorted([*_EDITED, _DELETED, _UNTRACKED])


async def measure(lab: Lab) -> None:
    machine, files, edits = lab.machine(), lab.size(20_000, 1000), itertools.count()
    await _fill(machine, files)
    edited, repeats_ms = machine.project / _EDITED[0], []

    async def checkpoint() -> float:
        line = f"edit {next(edits)}"
        output = await daemon.run("checkpoints", {"file": str(edited), "line": line})
        for number, (paths, diff) in enumerate(output["changes"]):
            require(sorted(paths) == _CHANGED and f"+{line}.{number}\n" in diff, (paths, diff))
        repeats_ms.append(output["ms"][1])
        return output["ms"][0]

    async def status() -> float:
        append(str(edited), f"edit {next(edits)}")
        said, ms = machine.run("git", "status", "--porcelain")
        require(sorted(line[3:] for line in said.splitlines()) == _CHANGED, said)
        return ms

    async def worktree() -> float:
        output = await daemon.run("worktree", _EDITED[0])
        require(output["found"] == [files - 1, edited.read_text()], output)
        return output["ms"]

    async def add() -> float:
        path = str(machine.root / "worktree")
        _, ms = machine.run("git", "worktree", "add", "--quiet", "--detach", path)
        require(survey(path, _EDITED[0])[0] == files, "git's worktree lacks files")
        machine.run("git", "worktree", "remove", path)
        return ms

    async with machine.daemon() as daemon:
        times = await interleave({"Creche": checkpoint, "git status": status}, lab.size(21, 3))
        theirs = times["git status"]
        lab.report("A run's first checkpoint, to git status", times["Creche"], theirs, at_most=3)
        lab.report("Its second checkpoint", median("Creche", repeats_ms), theirs, at_most=3)
        times = await interleave({"Creche": worktree, "git worktree add": add}, lab.size(7, 3))
        theirs = times["git worktree add"]
        lab.report("A worktree, to git worktree add", times["Creche"], theirs, at_most=1.5)


async def _fill(machine: Machine, files: int) -> None:
    top, chance = machine.project, random.Random(0)
    for n in range(files):
        (folder := top / "src" / str(n % (files // 50))).mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.txt").write_text(chance.randbytes(500).hex("\n", 25) + "\n")
    (top / ".gitignore").write_text("__pycache__/\n")
    await trio.sleep(1.1)  # Git reads again any file that is from the same second as its index.
    git = ("git", "-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0")
    for command in ("init -q", "add .", "commit -qm Begin", "gc -q"):
        machine.run(*git, *command.split())
    for path in (*_EDITED, _UNTRACKED):
        append(str(top / path), "uncommitted")
    (top / _DELETED).unlink()
