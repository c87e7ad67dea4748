"""Nothing outlives its owner, however it tries."""

import os
import subprocess
import sys

import pytest

from creche import Shell
from creche.protocol import wire
from tests.lab import is_alive
from tests.supervisor.keepers import keeper_of


def escaping(gate):
    """Forks twice, leaves its session and ignores SIGTERM."""
    code = (
        "import os, signal, sys; os.fork() and os._exit(0); os.setsid(); "
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); os.fork() and os._exit(0); "
        "os.execv('/bin/sh', ['sh', '-c', sys.argv[1]])"
    )
    return [
        "sh",
        "-c",
        'echo $$ > first; "$0" -c "$1" "$2"; sleep 1000',
        sys.executable,
        code,
        gate.command,
    ]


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
            keeper_of(int((lab.project / "first").read_text())).kill()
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
    """The guardian is a fork, since that user may be unable to read this interpreter."""
    script = """
import array, ctypes, os, pathlib, resource, subprocess, tempfile, types, psutil, trio
from creche.actors.system import guardian
from creche.actors.system.spawner import open_spawner
from tests.lab import is_alive
os.setgroups([]); os.setgid(65534); os.setuid(65534)
ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)

def fork(argv, pass_fds, **options):
    if (pid := os.fork()) == 0:
        os.closerange(3, pass_fds[0])
        os.closerange(pass_fds[0] + 1, 1024)
        guardian.main(pass_fds[0], True)
        os._exit(0)
    return types.SimpleNamespace(kill=lambda: os.kill(pid, 9), wait=lambda: os.waitpid(pid, 0))
subprocess.Popen = fork

async def main(folder):
    escape = "(trap '' TERM; env -i setsid sh -c 'echo $$; exec sleep 1000' &); exec sleep 1000"
    async with open_spawner(folder, 0.1) as spawner:
        for keeper_is_killed in (False, True):
            async with spawner.spawn(["sh", "-c", escape], "/", {"PATH": os.defpath}) as program:
                escaped = psutil.Process(int(await program.stdout.receive_some()))
                print(escaped.uids().real, end=" ")
                if keeper_is_killed:
                    psutil.Process(program.pid).parent().kill()
            print(is_alive(escaped.pid))
        resource.setrlimit(resource.RLIMIT_NPROC, (64, 64))
        print(spawner.capacity)

with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    trio.run(main, pathlib.Path(folder))
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.stdout == "65534 False\n65534 False\n8\n", ended.stderr
