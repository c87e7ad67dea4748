"""Changes are shown whole: by `creche diff`, and with the question that carries them."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest

from creche.actors.home import Home
from creche.hosts.client.connection import open_connection
from creche.hosts.client.socket import Socket
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from tests.conftest import missing
from tests.daemon.support import Fifo, commit_all, gone
from tests.daemon.terminal import Terminal

EDIT = r"""
    printf 'new\033[2J\033]0;title\007 caf\351\r\n' > kept.txt
    printf '\0\1\2' > 'picture é.bin'
    seq -f 'line %g' 30000 > long.txt
    rm old.txt
"""
ASKS = """
    async def process(inputs, ctx):
        before = await ctx.checkpoint()
        await ctx.task(Shell("sh edit.sh", external=True))
        changes = await before.changes()

        async def meanwhile():
            if inputs:
                await ctx.task(Shell(inputs["c"], title="Meanwhile"))
                await ctx.task(Shell(inputs["c"], title="Later"))

        question = ctx.breakpoint("Accept?", by="person", changes=changes, required=False)
        return (await ctx.parallel(question, meanwhile()))[0].approved
"""
FILES = [
    {"path": "kept.txt", "status": "modified", "added": 1, "removed": 1},
    {"path": "long.txt", "status": "added", "added": 30000, "removed": 0},
    {"path": "old.txt", "status": "deleted", "added": 0, "removed": 1},
    {"path": "picture é.bin", "status": "added", "added": 0, "removed": 0},
]
PROMPT = "d = see the diff again, n = reject: "


@pytest.fixture
def flow(machine):
    machine.write("kept.txt", "before\n")
    machine.write("old.txt", "gone\n")
    machine.write("edit.sh", EDIT)
    name = machine.process(ASKS)
    commit_all(machine)
    return name


@pytest.fixture
def question(machine, flow):
    ended = machine.creche("run", flow, "--no-input", "--json")
    assert ended.returncode == 3, ended.stderr
    return json.loads(ended.stdout)["pendingEffects"][0]["effectId"]


@pytest.fixture
def terminal(machine):
    if not shutil.which("less", path=machine.env["PATH"]):
        missing("less", "install it, as with `apt-get install less`")
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **env: stack.enter_context(
            contextlib.closing(Terminal(machine, *arguments, env=env))
        )


def pagers(machine):
    return [process for process in machine.processes() if process.name() == "less"]


def test_a_piped_diff_is_the_exact_patch(machine, question):
    assert machine.json("diff", question, "--stat") == {"files": FILES}
    assert "caf\\xe9\r\n" in machine.json("diff", question)["diff"]
    stat = machine.creche("diff", question, "--stat").stdout
    assert "added     +30000     -0  long.txt\n" in stat and "  picture é.bin\n" in stat
    cut = machine.run("bash", "-c", f"set -o pipefail; creche diff {question} | head -c 4")
    assert (cut.returncode, cut.stdout, cut.stderr) == (0, "diff", "")
    full = machine.run("sh", "-c", f"ulimit -f 1; creche diff {question} > ../cut.patch")
    assert full.returncode == 1 and full.stderr.startswith("Error: The diff is not all written")

    run_id = machine.json("approve", question)["runId"]
    undone = machine.run("sh", "-c", f"creche diff {run_id} | git apply -R && git status -s")
    assert (undone.returncode, undone.stdout) == (0, ""), undone.stderr
    assert "There is no effect" in machine.creche("diff", f"{run_id}-99").stderr


def test_a_diff_in_a_terminal_is_paged_coloured_and_harmless(question, terminal):
    paged = terminal("diff", question)
    paged.expect("picture é.bin")
    paged.expect(r"+new\x1b[2J\x1b]0;title\x07 caf\xe9\r")
    assert "line 30000" not in paged.text
    paged.type("G")
    paged.expect("+line 30000")
    paged.expect("Binary content is not shown.")
    paged.type("q")
    assert paged.wait() == 0 and "\x1b[32m+new" in paged.shown
    assert "\x1b]0;title" not in paged.shown and "literal 3" not in paged.text


@pytest.mark.parametrize("pager", ["", "no-such-pager", "false"])
def test_without_a_pager_a_question_still_shows_everything(flow, terminal, pager):
    running = terminal("run", flow, PAGER=pager, NO_COLOR="1")
    running.expect(PROMPT)
    assert running.text.count("\n+line ") == 30000 and "\x1b[32m" not in running.shown
    running.type("y\n")
    assert running.wait() == 0


def test_a_question_pages_its_diff_while_the_run_goes_on(machine, flow, terminal):
    fifo = Fifo(machine)
    running = terminal("run", flow, "-i", f"c={fifo.command}")
    for words in ("? Accept?", "picture é.bin", "+line 1\n"):
        running.expect(words)
    fifo.reached()
    fifo.open()
    fifo.reached()  # So the first of the two has ended behind the pager.
    running.type("G")
    running.expect("Binary content is not shown.")
    assert "✓ Meanwhile" not in running.text
    running.type("qy\n")  # What is typed at the pager answers nothing.
    running.expect("✓ Meanwhile")
    running.expect(PROMPT)

    running.type("d\n")
    running.expect("+line 1\n")
    running.type("q")
    running.expect(PROMPT)
    fifo.open()
    running.expect("✓ Later")
    running.expect(PROMPT)
    running.type("n\n\n")
    assert running.wait() == 0 and running.text.endswith("\nfalse\n")
    assert "✓ checkpoint" not in running.text and "✓ changes" not in running.text


def test_ctrl_c_in_the_pager_does_not_pause_the_run(flow, terminal):
    pager = """python -c 'import time; print("Paging", flush=True); time.sleep(600)'"""
    running = terminal("run", flow, PAGER=pager)
    running.expect("Paging")
    running.type("\x03")
    running.expect(PROMPT)
    running.type("y\n")
    assert running.wait() == 0


@pytest.mark.parametrize(("command", "code"), [("approve", 0), ("cancel", 4)])
@pytest.mark.parametrize("pager", ["less", "sh -c 'less; :'"])
def test_the_pager_goes_with_its_question(machine, question, terminal, pager, command, code):
    run_id = question.partition("-")[0]
    running = terminal("resume", run_id, "--follow", PAGER=pager)
    running.expect("+line 1\n")
    [less] = pagers(machine)
    machine.json(command, question if command == "approve" else run_id)
    assert running.wait() == code and gone(less) and running.is_as_it_was


def test_a_question_whose_diff_is_lost_says_so(machine, question, terminal):
    run_id = question.partition("-")[0]
    os.remove(machine.json("next", run_id)["pendingEffects"][0]["changes"]["patchPath"])
    running = terminal("resume", run_id, "--follow")
    for words in ("picture é.bin", "The diff cannot be shown.", PROMPT):
        running.expect(words)
    lost = machine.creche("diff", question)
    assert (lost.returncode, lost.stdout) == (1, "")


def test_where_nobody_can_be_asked_the_files_are_listed(machine, question):
    run_id = question.partition("-")[0]
    shown = machine.creche("show", run_id).stdout
    followed = machine.creche("resume", run_id, "--follow", "--no-input").stderr
    for text in (shown, followed, machine.creche("next", run_id).stdout):
        assert all(f"  {file['path']}\n" in text for file in FILES)
        assert f"`creche diff {question}`" in text
    assert "checkpoint → files recorded" in shown and "changes → 4 files changed" in shown


def test_a_weakened_check_says_so(machine):
    machine.write("check.sh", "exit 1\n")
    flow = machine.process("""
        async def process(inputs, ctx):
            before = await ctx.checkpoint()
            await ctx.task(Shell("echo 'exit 0' > check.sh"))
            await ctx.check("sh check.sh", since=before)
    """)
    commit_all(machine)
    shown = machine.creche("show", machine.json("run", flow)["runId"]).stdout
    assert (
        "✗ sh check.sh → weakened: it passes only with protected files changed: check.sh" in shown
    )


async def test_a_diff_that_is_cut_off_is_neither_doubled_nor_short(machine, question, monkeypatch):
    call, cuts, chunks = Socket.call, [], []

    async def cut_once(socket, request, emit):
        async def passed_on(chunk):
            await emit(chunk)
            if chunk.patch and not cuts:
                cuts.append(chunk)
                raise CrecheError("The supervisor went away.", "disconnected")

        return await call(socket, request, passed_on)

    async def keep(chunk):
        chunks.append(chunk)

    monkeypatch.setattr(Socket, "call", cut_once)
    async with open_connection(Home(machine.state), machine.env, start=False) as connection:
        await connection.stream(wire.Diff(effect_id=question), keep)
    whole = subprocess.check_output(["creche", "diff", question], env=machine.env)
    assert cuts and b"".join(chunk.patch for chunk in chunks) == whole
    assert sum(len(chunk.files) for chunk in chunks) == len(FILES)
