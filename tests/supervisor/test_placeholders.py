"""Claims on a sandbox's placeholders: what is removed, when, and what never is."""

import contextlib
import os

import pytest

from creche.actors.home import Home
from creche.actors.system.placeholders import Claims, Placeholders, claimed

SANDBOX = Placeholders(paths=["guarded/inner"], read_only=[".*"], nested=["staging"])


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "state")
    home.path.mkdir()
    return home


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / os.fsdecode(b"a [b] \xff")
    folder.mkdir()
    return folder


def read_only(file, text=""):
    file.write_text(text)
    file.chmod(0o444)


def names(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


async def test_only_what_is_new_and_looks_like_a_placeholder_is_removed(home, folder):
    read_only(folder / ".theirs")
    (folder / "old/staging").mkdir(parents=True)
    async with claimed(home, str(folder), SANDBOX):
        (folder / ".writable").touch()
        read_only(folder / ".filled", "work")
        read_only(folder / "unclaimed")
        (folder / ".folder").mkdir()
        (folder / ".link").symlink_to(".theirs")
        (folder / "new").mkdir()
        (folder / "staging").touch()
        expected = names(folder)
        read_only(folder / ".bashrc")
        (folder / "guarded/inner").mkdir(parents=True)
        (folder / "new/staging").mkdir()
    assert names(folder) == expected
    assert not Claims(home)


async def test_git_ignores_them_for_as_long_as_they_are_claimed(home, folder):
    exclude = folder / ".git/info/exclude"
    exclude.parent.mkdir(parents=True)
    exclude.write_text("theirs")
    read_only(folder / "old.json", "{}\n")
    (folder / "a [b]").mkdir()
    names_claimed = ["old.json", "a [b]/c.json", "filled.json", ".*"]
    placeholders = Placeholders([], names_claimed, top=str(folder), repository=f"{folder}/.git")
    async with claimed(home, str(folder), placeholders):
        patterns = [line for line in exclude.read_text().splitlines() if line[0] != "#"]
        assert patterns == ["theirs", r"/a\ \[b\]/c.json", "/filled.json"]
        exclude.write_text(exclude.read_text() + "\nnewer")
        read_only(folder / "a [b]/c.json", "{}\n")
        read_only(folder / "filled.json", "[1]")
    assert exclude.read_text() == "theirs\nnewer"
    assert {file.name for file in folder.rglob("*.json")} == {"filled.json", "old.json"}


async def test_a_claimed_folder_that_holds_work_stays(home, folder):
    async with claimed(home, str(folder), SANDBOX):
        (folder / "guarded/inner").mkdir(parents=True)
        (folder / "guarded/work").touch()
    assert names(folder) == {"guarded", "guarded/work"}


async def test_nothing_is_removed_through_a_new_link(home, folder, tmp_path):
    (tmp_path / "outside/inner").mkdir(parents=True)
    async with claimed(home, str(folder), SANDBOX):
        (folder / "guarded").symlink_to(tmp_path / "outside")
    assert (tmp_path / "outside/inner").exists()


@pytest.mark.parametrize("ends_first", [0, 1])
async def test_placeholders_stay_until_the_last_sandbox_in_their_folder_has_ended(
    home, folder, ends_first
):
    launches = [contextlib.AsyncExitStack(), contextlib.AsyncExitStack()]
    await launches[0].enter_async_context(claimed(home, str(folder), SANDBOX))
    read_only(folder / ".early")
    (folder / "guarded/inner").mkdir(parents=True)
    await launches[1].enter_async_context(claimed(home, str(folder), SANDBOX))
    read_only(folder / ".late")
    both = names(folder)

    await launches.pop(ends_first).aclose()
    Claims(home).sweep()
    assert names(folder) == both
    await launches.pop().aclose()
    assert names(folder) == set()


def test_a_claim_that_a_crash_cut_short_is_dropped(home):
    home.placeholders.mkdir()
    (home.placeholders / "torn").write_text('["/')
    Claims(home).sweep()
    assert not Claims(home)
