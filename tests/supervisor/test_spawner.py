"""The spawner tells a program's faults from its own, and leaves no survivor of either."""

import contextlib
import errno
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import trio
import trio.testing

from creche.actors.kernel.supervision import Exited
from creche.actors.system import guardian
from creche.actors.system import spawner as spawning
from creche.actors.system.program import Exit
from creche.actors.system.spawner import Spawner, open_spawner
from creche.protocol.base.errors import OwnFailure
from tests.lab import is_alive
from tests.supervisor.keepers import guardian_of, keeper_of, kill_at_once

ENV = {"PATH": os.defpath}
# Its child has no environment, a session of its own, no parent and none of its streams.
ESCAPING = (
    "(env -i setsid sh -c 'echo $$; exec sleep 1000 <&- >&- 2>&-' &); read word; exit ${word:-0}"
)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process limits")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(spawning, "_RETRY_PAUSES_S", (0, 0))


@pytest.fixture
def faulty_guardian(monkeypatch, tmp_path):
    """Has the guardian run some code before its own."""
    real = guardian.__file__

    def install(code):
        wrapper = tmp_path / "faulty.py"
        run = f"exec(compile(open({real!r}).read(), {real!r}, 'exec'))"
        wrapper.write_text(f"import os, resource\n{code}\n{run}")
        monkeypatch.setattr(guardian, "__file__", str(wrapper))

    return install


def shell(spawner, command):
    return spawner.spawn(["sh", "-c", command], "/", ENV)


async def exit_of(spawner, command):
    async with shell(spawner, command) as program:
        return await program.wait()


@contextlib.contextmanager
def file_limit(soft):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


async def test_a_program_leads_its_own_group_away_from_our_terminal(tmp_path):
    async with open_spawner(tmp_path) as spawner:
        async with shell(spawner, "read word") as program:
            assert os.getpgid(program.pid) == program.pid
            assert os.getsid(program.pid) == keeper_of(program.pid).pid
        assert await exit_of(spawner, "kill -9 0") == Exit(-signal.SIGKILL)


@pytest.mark.parametrize(
    ("argv", "cwd", "code", "named"),
    [
        (["no-such-program"], ".", errno.ENOENT, "no-such-program"),
        (["./text"], ".", errno.EACCES, "./text"),
        (["./garbage"], ".", errno.ENOEXEC, "./garbage"),
        (["true", "x" * 2**22], ".", errno.E2BIG, "true"),
        (["true", "a\0b"], ".", errno.EINVAL, "true"),
        (["true"], "gone", errno.ENOTDIR, "gone"),
    ],
)
async def test_a_programs_own_fault_is_an_oserror(tmp_path, argv, cwd, code, named):
    (tmp_path / "text").touch()
    (tmp_path / "garbage").write_bytes(bytes(64))
    (tmp_path / "garbage").chmod(0o700)
    async with open_spawner(tmp_path) as spawner:
        with pytest.raises(OSError) as raised:
            async with spawner.spawn(argv, str(tmp_path / cwd), ENV):
                pass
    assert raised.value.errno == code and raised.value.filename.endswith(named)


def failing(call, error, times=10**6):
    """Code that makes a call fail so many times, in whichever processes make it."""
    return f"""
tally = os.open(__file__ + ".tally", os.O_CREAT | os.O_WRONLY | os.O_APPEND)
def fail(*arguments, real={call}, **options):
    if os.fstat(tally).st_size < {times}:
        os.write(tally, b".")
        raise {error}
    return real(*arguments, **options)
{call} = fail
"""


SHORTAGES = [
    ("os.fork", errno.EAGAIN, "too many processes.*ulimit -u"),
    ("os.fork", errno.ENOMEM, "out of memory"),
    ("os.pipe", errno.EMFILE, "too many files.*ulimit -n"),
    ("os.posix_spawnp", errno.EAGAIN, "too many processes"),
    ("os.posix_spawnp", errno.ENFILE, "the machine has too many open files"),
]


@pytest.mark.parametrize(("call", "code", "cause"), SHORTAGES)
async def test_a_shortage_is_tried_again_and_then_named(
    tmp_path, faulty_guardian, impatient, call, code, cause
):
    faulty_guardian(failing(call, f"OSError({code}, 'short')", times=5))
    async with open_spawner(tmp_path) as spawner:
        with pytest.raises(OwnFailure, match=cause):
            await exit_of(spawner, "exit 3")
        assert await exit_of(spawner, "exit 3") == Exit(3)


@linux_only
async def test_descriptors_that_do_not_fit_in_the_guardian_are_a_shortage(tmp_path, impatient):
    async with open_spawner(tmp_path) as spawner, shell(spawner, "read word") as program:
        process = guardian_of(program.pid)
        before = process.rlimit(resource.RLIMIT_NOFILE)
        process.rlimit(resource.RLIMIT_NOFILE, (5, before[1]))
        with pytest.raises(OwnFailure, match="too many files"):
            await exit_of(spawner, "true")
        process.rlimit(resource.RLIMIT_NOFILE, before)
        assert await exit_of(spawner, "exit 3") == Exit(3)


@pytest.mark.parametrize("spare", range(9))
async def test_a_supervisor_out_of_descriptors_says_so_and_leaks_none(tmp_path, impatient, spare):
    before = psutil.Process().num_fds()
    async with open_spawner(tmp_path) as spawner:
        with file_limit(256), contextlib.ExitStack() as hoard:
            files = []
            with contextlib.suppress(OSError):
                while True:
                    files.append(hoard.enter_context(open(os.devnull)))
            for file in files[:spare]:
                file.close()
            with pytest.raises(OwnFailure, match="too many files"):
                await exit_of(spawner, "true")
        assert await exit_of(spawner, "exit 3") == Exit(3)
    assert psutil.Process().num_fds() <= before


@pytest.mark.parametrize("limit", [256, 1024])
async def test_as_many_programs_as_its_capacity_run_at_once(tmp_path, impatient, limit):
    running, all_run = [], trio.Event()

    async def run():
        with open(os.devnull):  # Stands for its log.
            async with shell(spawner, "read word") as program:
                running.append(program)
                if len(running) == spawner.capacity:
                    all_run.set()
                await all_run.wait()

    with file_limit(limit):
        async with open_spawner(tmp_path) as spawner, trio.open_nursery() as nursery:
            for _ in range(spawner.capacity):
                nursery.start_soon(run)
    assert len(running) >= limit // 8


@pytest.mark.parametrize("call", ["os.posix_spawnp", "os.waitstatus_to_exitcode"])
async def test_a_keepers_crash_arrives_with_its_text(tmp_path, faulty_guardian, call):
    faulty_guardian(failing(call, "NotImplementedError('not on this platform')"))
    async with open_spawner(tmp_path) as spawner:
        with pytest.raises(OwnFailure, match="NotImplementedError: not on this platform"):
            await exit_of(spawner, "true")


async def test_a_python_that_has_gone_is_not_the_programs_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    async with open_spawner(tmp_path) as spawner:
        with pytest.raises(OwnFailure, match="python: No such file"):
            await exit_of(spawner, "true")


async def test_descriptors_stay_open_until_they_have_arrived(tmp_path, monkeypatch):
    """macOS may discard those that are closed sooner. A cancellation does not hurry it."""
    sent, was_sent, send_fds = {}, trio.Event(), socket.send_fds

    def note(channel, data, descriptors):
        sent.update({descriptor: os.fstat(descriptor).st_ino for descriptor in descriptors})
        was_sent.set()
        return send_fds(channel, data, descriptors)

    def still_open():
        count = 0
        for descriptor, inode in sent.items():
            with contextlib.suppress(OSError):
                count += os.fstat(descriptor).st_ino == inode
        return count

    async with open_spawner(tmp_path) as spawner, shell(spawner, "read word") as first:
        (process := guardian_of(first.pid)).suspend()
        with monkeypatch.context() as patch:
            patch.setattr(socket, "send_fds", note)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(exit_of, spawner, f"touch '{tmp_path}/ran'")
                await was_sent.wait()
                await trio.testing.wait_all_tasks_blocked()
                assert still_open() == 4
                nursery.cancel_scope.cancel()
        assert still_open() == 4
        process.resume()
        assert await exit_of(spawner, "exit 3") == Exit(3)
        assert still_open() == 0 and not (tmp_path / "ran").exists()


@linux_only
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("guardian_dies_first", [False, True])
async def test_a_killed_keeper_gives_no_exit_code_and_leaves_no_survivor(
    tmp_path, number, guardian_dies_first
):
    async with (
        open_spawner(tmp_path) as spawner,
        shell(spawner, ESCAPING) as bystander,
        shell(spawner, ESCAPING) as program,
    ):
        spared, escaped = [int(await p.stdout.receive_some()) for p in (bystander, program)]
        if guardian_dies_first:
            guardian_of(program.pid).kill()
            assert await exit_of(spawner, "exit 3") == Exit(3)
        keeper_of(program.pid).send_signal(number)
        for _ in range(2):
            with pytest.raises(OwnFailure, match=r"its keeper.*(killed|SIGTERM)"):
                await program.wait()
            assert not is_alive(escaped) and not is_alive(program.pid)
        assert is_alive(spared)
        await bystander.stdin.send_all(b"7\n")
        assert (await bystander.wait()).code == 7


@linux_only
async def test_a_killed_keeper_does_not_mask_a_cancellation(tmp_path):
    async with open_spawner(tmp_path) as spawner:
        with trio.CancelScope() as scope:
            async with shell(spawner, ESCAPING) as program:
                escaped = int(await program.stdout.receive_some())
                keeper_of(program.pid).kill()
                scope.cancel()
                await program.wait()
        assert scope.cancelled_caught and not is_alive(escaped)


async def test_serve_raises_at_the_guardians_death_and_its_programs_go_on(tmp_path):
    spawner, ended = Spawner(tmp_path / "lock", 1, True), trio.Event()

    async def serve_until_death():
        with pytest.raises(Exited, match="signal 9"):
            await spawner.serve()
        ended.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(serve_until_death)
        async with shell(spawner, "read word; exit $word") as program:
            guardian_of(program.pid).kill()
            await ended.wait()
            for _ in range(2):  # Each of these lives ends in a cancellation.
                async with trio.open_nursery() as life:
                    life.start_soon(spawner.serve)
                    async with shell(spawner, "read word") as other:
                        process = guardian_of(other.pid)
                    life.cancel_scope.cancel()
                assert not process.is_running()
            await program.stdin.send_all(b"7\n")
            assert await program.wait() == Exit(7)


async def test_a_guardian_that_keeps_dying_fails_spawns_and_nothing_else(
    tmp_path, faulty_guardian, monkeypatch
):
    faulty_guardian("os._exit(5)")
    monkeypatch.setattr(spawning, "_RESTART", spawning.Restart(times=2))
    async with open_spawner(tmp_path) as spawner:
        for _ in range(2):
            with pytest.raises(OwnFailure, match=r"keeps dying \(it exited with 5\)"):
                await exit_of(spawner, "true")


@contextlib.contextmanager
def other_supervisor(folder, command):
    """Gives it, and the pid that its program prints."""
    script = """
import os, pathlib, sys, trio
from creche.actors.system.spawner import open_spawner
async def main():
    async with open_spawner(pathlib.Path(sys.argv[1]), 100) as spawner:
        async with spawner.spawn(["sh", "-c", sys.argv[2]], "/", {"PATH": os.defpath}) as program:
            os.write(1, await program.stdout.receive_some())
            await trio.to_thread.run_sync(sys.stdin.read)
trio.run(main)
"""
    argv = [sys.executable, "-c", script, folder, command]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
        yield psutil.Process(supervisor.pid), int(supervisor.stdout.readline())


@linux_only
async def test_the_next_supervisor_ends_the_survivors_before_it_starts_anything(tmp_path):
    with other_supervisor(tmp_path, ESCAPING) as (supervisor, escaped):
        kill_at_once(keeper_of(escaped), guardian_of(escaped), supervisor)
    assert is_alive(escaped)
    async with open_spawner(tmp_path) as spawner:
        assert (await exit_of(spawner, f"grep -q '^State:.[^Z]' /proc/{escaped}/status")).code


async def test_the_next_supervisor_leaves_a_live_keeper_its_grace_period(lab):
    started, saving = lab.gate("started"), lab.gate("saving")
    save = f"{saving.command} > '{lab.project}/work'; exit"
    command = f"save() {{ {save}; }}; trap save TERM; echo $$; {started.command}"
    with other_supervisor(lab.project, command) as (supervisor, _):
        await started.reached()
        supervisor.kill()
    await saving.reached()
    async with open_spawner(lab.project, 100) as spawner, trio.open_nursery() as nursery:
        nursery.start_soon(exit_of, spawner, f"cp '{lab.project}/work' '{lab.project}/seen'")
        await trio.testing.wait_all_tasks_blocked()
        await saving.open("saved")
    assert (lab.project / "seen").read_text() == "saved\n"


async def test_a_live_supervisors_processes_are_never_taken_for_survivors(tmp_path, impatient):
    (home := tmp_path / "home").mkdir()
    with other_supervisor(home, "echo $$; read word") as (_, pid):
        async with open_spawner(home, 0) as spawner:
            with pytest.raises(OwnFailure, match="another supervisor holds"):
                await exit_of(spawner, "true")
        async with open_spawner(shutil.copytree(home, tmp_path / "copy"), 0) as spawner:
            assert await exit_of(spawner, "true") == Exit(0)
        assert is_alive(pid)
