"""Nothing outlives its owner, however it tries."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from creche import Shell
from creche.actors.system import guardian
from creche.protocol import wire
from tests.lab import is_alive


def escaping(gate):
    """Forks twice, leaves its session and ignores SIGTERM."""
    code = (
        "import os, signal, sys; os.fork() and os._exit(0); os.setsid(); "
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); os.fork() and os._exit(0); "
        "os.execv('/bin/sh', ['sh', '-c', sys.argv[1]])"
    )
    return ["sh", "-c", '"$0" -c "$1" "$2"; sleep 1000', sys.executable, code, gate.command]


@pytest.mark.parametrize("subreaper", [True, False])
@pytest.mark.parametrize("ending", ["effect", "run", "supervisor", "keeper"])
async def test_an_escaping_process_ends_with_its_owner(lab, ending, subreaper):
    gate = lab.gate()

    async def process(inputs, ctx):
        await ctx.task(Shell(escaping(gate)))

    async with lab.open(subreaper=subreaper, timeouts={"grace": 0.1}):
        view = await lab.start(process, hostless=True)
        pid = await gate.reached()
        assert os.getsid(pid) not in (os.getsid(0), pid)
        if ending == "keeper":
            [guard] = [p for p in psutil.Process().children() if guardian.__file__ in p.cmdline()]
            guard.children()[0].send_signal(signal.SIGKILL)
        elif ending != "supervisor":
            await lab.ask(
                wire.Cancel(view.run_id)
                if ending == "run"
                else wire.CancelEffect(f"{view.run_id}-1")
            )
        if ending != "supervisor":
            await lab.wait(view)
            assert not is_alive(pid)
    assert not is_alive(pid)


async def test_a_task_gets_a_polite_signal_first_and_a_stranger_gets_none(lab):
    gate = lab.gate()

    async def process(inputs, ctx):
        await ctx.task(Shell(f"trap 'echo saved > work; exit' TERM; {gate.command}"))

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=lab.project, env=lab.env) as stranger:
        async with lab.open(subreaper=False):
            view = await lab.start(process, hostless=True)
            await gate.reached()
            await lab.ask(wire.Cancel(view.run_id))
        assert (lab.project / "work").read_text() == "saved\n" and stranger.poll() is None


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests already run as an ordinary user")
def test_it_holds_for_an_ordinary_user_too():
    """The guardian is started first, since that user may be unable to read this interpreter."""
    script = """
import os, pathlib, socket, sys, tempfile, trio, ctypes, psutil
from creche.actors.system import guardian
from creche.actors.system import spawner as processes
import concurrent.futures.thread
folder = tempfile.mkdtemp(dir="/tmp")
os.chown(folder, 65534, 65534)
ours, theirs = socket.socketpair()
os.setgroups([]); os.setgid(65534); os.setuid(65534)
ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)
if os.fork() == 0:
    ours.close()
    guardian.main(theirs.detach(), folder + "/lock", True)
    os._exit(0)

async def main():
    spawner = processes.Spawner(pathlib.Path(folder), 0.1, True)
    spawner._channel = ours
    escape = "(trap '' TERM; setsid sh -c 'echo $$; exec sleep 1000' &); exec sleep 1000"
    async with spawner.spawn(["sh", "-c", escape], "/", {"PATH": os.defpath}) as process:
        pid = int(await process.stdout.receive_some())
        print(psutil.Process(pid).uids().real, end=" ")
    print(psutil.pid_exists(pid))

trio.run(main)
os.unlink(folder + "/lock"); os.rmdir(folder)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd="/")
    assert ended.stdout == "65534 False\n", ended.stderr
