"""Tools that delete and rename files, for an agent that can run no command."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec
import trio

from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.confinement import may_edit
from creche.hosts.agents.toolbox.server import ServedTool, ToolReply, failure

_REFUSAL = failure("That is beyond the task's `edit` access. Go on without it.")


class _Deletion(msgspec.Struct, frozen=True):
    path: str


class _Renaming(msgspec.Struct, frozen=True):
    path: str
    new_path: str


@dataclass(frozen=True)
class FileTools:
    """They change what `edit` access in `folder` may, and tell `reader` what they refuse."""

    folder: str
    reader: Reader

    @property
    def tools(self) -> list[ServedTool]:
        deletes = "Delete a file, or a folder with all that is in it."
        renames = "Rename or move a file or a folder. Nothing may be at `new_path` yet."
        return [
            ServedTool("delete_file", deletes, _Deletion, self._delete),
            ServedTool("rename_file", renames, _Renaming, self._rename),
        ]

    async def _delete(self, asked: _Deletion) -> ToolReply:
        path = self._absolute(asked.path)
        try:
            if not await trio.to_thread.run_sync(self._may_change, path):
                self.reader.deny(f"delete_file: {asked.path}")
                return _REFUSAL
            is_folder = path.is_dir() and not path.is_symlink()
            await trio.to_thread.run_sync(shutil.rmtree if is_folder else os.unlink, path)
        except OSError as error:
            return failure(f"Cannot delete {asked.path}: {error.strerror}.")
        return ToolReply(f"Deleted {asked.path}.")

    async def _rename(self, asked: _Renaming) -> ToolReply:
        old = self._absolute(asked.path)
        new = self._absolute(asked.new_path)
        try:
            if not await trio.to_thread.run_sync(self._may_change, old, new):
                self.reader.deny(f"rename_file: {asked.path} to {asked.new_path}")
                return _REFUSAL
            if os.path.lexists(new):
                return failure(f"{asked.new_path} exists. Delete it first.")
            old.lstat()  # Or a failure would leave the new folders behind.
            new.parent.mkdir(parents=True, exist_ok=True)
            old.rename(new)
        except OSError as error:
            return failure(f"Cannot rename {asked.path}: {error.strerror}.")
        return ToolReply(f"Renamed {asked.path} to {asked.new_path}.")

    def _absolute(self, path: str) -> Path:
        return Path(os.path.normpath(os.path.join(self.folder, path)))

    def _may_change(self, *paths: Path) -> bool:
        """Whether all that is at the first path may be changed, there and at the others."""

        def may_all(*places: Path) -> bool:
            return all(may_edit(self.folder, str(place)) for place in places)

        # A link's own folder counts too, since it is the link that goes and not its target.
        if not may_all(*paths, *(path.parent for path in paths)):
            return False
        inner = [found.relative_to(paths[0]) for found in paths[0].rglob("*")]
        return may_all(*(path / name for path in paths for name in inner))
