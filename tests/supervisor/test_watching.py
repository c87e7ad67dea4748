"""When a change of a watched path counts."""

import pytest
import trio

from creche.actors.run import watching

SETTLE_S = 5


@pytest.fixture(autouse=True)
def no_threads(monkeypatch):
    """The virtual clock would jump while a thread looks at the files."""

    async def at_once(function, *arguments, **_):
        return function(*arguments)

    monkeypatch.setattr(trio.to_thread, "run_sync", at_once)


async def seen_at(path, edits):
    """The second at which a watch ends, if it does, with `edits` done at their seconds."""
    start = trio.current_time()

    async def edit():
        for second, action in edits.items():
            await trio.sleep_until(start + second)
            action()

    stamp = await watching.watch(path, None, SETTLE_S)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(edit)
        with trio.move_on_after(100):
            await watching.watch(path, stamp, SETTLE_S)
            return trio.current_time() - start
    return None


async def test_a_change_counts_once_the_file_has_been_left_alone(tmp_path, autojump_clock):
    file = tmp_path / "TODO.md"
    file.write_text("- A")
    edits = {0.5: file.unlink, 4.5: lambda: file.write_text("- A\n- B")}

    assert 4.5 + SETTLE_S <= await seen_at(file, edits) <= 4.5 + 2 * SETTLE_S


@pytest.mark.parametrize(("name", "counts"), [("2.md", True), (".1.md.swp", False)])
async def test_a_folder_changes_with_its_files(tmp_path, autojump_clock, name, counts):
    (tmp_path / "1.md").write_text("A")

    assert bool(await seen_at(tmp_path, {0.5: (tmp_path / name).touch})) == counts
