"""Where git's objects go when Creche writes them: into its own home, never the person's `.git`.

A root run and its children have one store for each of the person's repositories:

    records/RUN/git/KEY/objects           what checkpoints and worktrees have added
    records/RUN/git/KEY/lfs               the same, for files in Git LFS
    records/RUN/git/KEY/theirs/objects    hard links to the person's objects
    records/RUN/git/KEY/theirs/lfs        a link to their `lfs.storage`, if they have set that

The rest is borrowed from the person's repository. The links cost no space, and outlast whatever
`git gc` deletes there. Nothing collects a store's garbage, so it needs no refs: it goes whole.
"""

import contextlib
import errno
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import trio

from creche.actors.workspace.files import copy_whole, remove

FOLDER = "git"  # Among a run's records.
_LINKED = "theirs/objects"
# Loose objects, packs and LFS's files, but nothing that is half written or only a cache.
_OBJECT = re.compile(r"[0-9a-f]{38,}|(?!\.?tmp).+\.(pack|idx|promisor)")
_LARGE_BYTES = 2**20
_NO_HARD_LINKS = (errno.EXDEV, errno.EPERM, errno.ENOTSUP, errno.EMLINK)


@dataclass(frozen=True)
class ObjectStore:
    """Creche's own objects for the repository in `git_dir`."""

    stores: Path  # The folder of all the run's stores.
    git_dir: str

    @property
    def path(self) -> Path:
        return self.stores / hashlib.sha256(os.fsencode(self.git_dir)).hexdigest()[:12]

    @property
    def object_dirs(self) -> list[str]:
        """Where git is to look for an object: its own folder first, and the person's last."""
        return [f"{self.path}/objects", f"{self.path}/{_LINKED}", f"{self.git_dir}/objects"]

    @property
    def variables(self) -> dict[str, str]:
        """Those that have git write its objects here."""
        own, *borrowed = self.object_dirs
        alternates = os.pathsep.join(map(quoted, borrowed))
        return {"GIT_OBJECT_DIRECTORY": own, "GIT_ALTERNATE_OBJECT_DIRECTORIES": alternates}

    @property
    def options(self) -> tuple[str, ...]:
        """Those that have LFS write here too. Not compressing large files saves seconds."""
        return ("-c", f"lfs.storage={self.path}/lfs", "-c", "core.looseCompression=0")

    def create(self) -> None:
        self.stores.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("objects", _LINKED):
            (self.path / name).mkdir(parents=True, exist_ok=True)

    async def keep(self) -> None:
        """Make it outlast the run, and link the objects that the person has now."""
        self.create()
        (self.path / "kept").touch()
        await trio.to_thread.run_sync(self._link_borrowed)

    def borrow_large_files(self, storage: str) -> None:
        """Let LFS read the person's `lfs.storage`. It looks only beside the folders of objects."""
        with contextlib.suppress(FileExistsError):
            (self.path / _LINKED).with_name("lfs").symlink_to(Path(self.git_dir, storage))

    async def adopt(self, git_folder: str) -> None:
        """Take in the objects of a private repository, which may be deleted at any time."""
        for name in ("objects", "lfs/objects"):
            source = f"{git_folder}/{name}"
            await trio.to_thread.run_sync(_link_all, source, f"{self.path}/{name}", _link_or_copy)

    def _link_borrowed(self) -> None:
        try:
            _link_all(f"{self.git_dir}/objects", f"{self.path}/{_LINKED}", os.link)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:  # Then git's own grace period has to do.
                raise


def share(stores: Path, other: Path) -> None:
    """Have a run use the stores of another, if that has any."""
    if other.exists() and not stores.exists():
        stores.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        stores.symlink_to(other.resolve())


async def trim(stores: Path) -> None:
    """Free what only a run's work needed: its links, and any store that is not to be kept."""
    if stores.is_symlink():
        return
    for store in stores.glob("*"):
        if not (store / "kept").exists():
            await remove(store)
        for links in store.glob(f"{_LINKED}/*"):
            await remove(links)
    with contextlib.suppress(OSError):
        stores.rmdir()


def merge_copies(stores: Path, all_records: Path) -> None:
    """Replace each large object by a hard link to another run's copy. Call it in a thread.

    An untracked data file would otherwise take its space again at every run.
    """
    for file in list(stores.glob("*/objects/??/*")):
        if file.stat().st_size < _LARGE_BYTES or file.stat().st_nlink > 1:
            continue
        copies = all_records.glob(f"*/{FOLDER}/{file.relative_to(stores)}")
        if copy := next((each for each in copies if not each.samefile(file)), None):
            draft = file.with_name("tmp_link")
            draft.unlink(missing_ok=True)
            draft.hardlink_to(copy)
            draft.replace(file)


def quoted(text: str) -> str:
    """Text as git reads it in a config file or a list of paths."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _link_all(source: str, target: str, link: Callable[[Path, Path], None]) -> None:
    for folder, subfolders, names in os.walk(source):
        subfolders[:] = [name for name in subfolders if len(name) == 2 or name == "pack"]
        into = target + folder.removeprefix(source)
        if objects := set(filter(_OBJECT.fullmatch, names)):
            os.makedirs(into, exist_ok=True)
            # A pack's index comes last, since git takes that to mean that the pack is there.
            for name in sorted(objects.difference(os.listdir(into)), reverse=True):
                with contextlib.suppress(FileNotFoundError, FileExistsError):
                    link(Path(folder, name), Path(into, name))


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        copy_whole(source, target)
