import contextlib
import gc
import os
import shutil
import subprocess
from pathlib import Path

import hypothesis
import pytest

from creche import open_supervisor
from tests import postgres
from tests.lab import Lab
from tests.machine import Machine

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# Only the pinned copies are used, never an agent that this machine's owner has installed.
AGENTS = Path(os.environ.get("CRECHE_TEST_AGENTS", Path(__file__).parents[1] / ".agents"))
AGENTS_BIN = AGENTS / "node_modules" / ".bin"
NODE = AGENTS / "node" / "bin" / "node"
RUNNERS = Path(os.environ.get("CRECHE_TEST_RUNNERS", Path(__file__).parents[1] / ".runners"))


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all that every test module has imported.


def missing(what, remedy):
    """Skip a test that lacks a tool. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}: {remedy}")


@pytest.fixture
def machine(request, tmp_path_factory):
    """Mark a test `agents("claude", "codex")` to put those real CLIs on the machine's PATH."""
    machine = Machine(tmp_path_factory.mktemp("m"))
    if other_git := os.environ.get("CRECHE_TEST_GIT"):
        (machine.bin / "git").symlink_to(other_git)
    for marker in request.node.iter_markers("agents"):
        for program in marker.args:
            if not (NODE.exists() and (AGENTS_BIN / program).exists()):
                missing(f"the {program} CLI", "run scripts/install-agents")
            for name, target in ((program, AGENTS_BIN / program), ("node", NODE)):
                if not (machine.bin / name).exists():
                    (machine.bin / name).symlink_to(target)
    # Copilot unpacks 235 MB on its first run, so all machines share a cache.
    machine.env["XDG_CACHE_HOME"] = str(AGENTS / "cache")
    if any(request.node.iter_markers("agents")):
        machine.env["NODE_COMPILE_CACHE"] = str(AGENTS / "cache" / "node")  # They start sooner.
    yield machine
    machine.close()


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        missing("bubblewrap", "install it, as with `apt-get install bubblewrap`")


@pytest.fixture
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))


@pytest.fixture
def clock(mock_clock):
    """Runs at the usual speed, since real processes take real time, and can jump."""
    mock_clock.rate = 1
    return mock_clock


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.programs():
        missing("PostgreSQL", "install its server, as with `apt-get install postgresql`")
    with postgres.private_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request):
    if request.param == "sqlite":
        return None
    return request.getfixturevalue("postgres_server").fresh_url()


@pytest.fixture
def background(machine):
    """Starts `creche` with pipes, and ends it afterwards if the test has not."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, env=None, **options):
            pipes = {
                "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE,
                "stdin": subprocess.DEVNULL,
            }
            options = pipes | {"cwd": machine.project, "text": True} | options
            child = subprocess.Popen(
                ["creche", *arguments], env=machine.env | (env or {}), **options
            )
            stack.enter_context(child)
            stack.callback(child.kill)
            return child

        yield start


@pytest.fixture
def git(machine):
    """Runs git in the project, which it makes a repository with one commit."""

    def git(*arguments):
        ended = machine.run("git", "-c", "user.name=T", "-c", "user.email=t@localhost", *arguments)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    machine.write("a.txt", "one\n")
    machine.write("z.txt", "last\n")
    machine.write(".gitignore", "build/\n")
    git("init")
    git("add", ".")
    git("commit", "-m", "First")
    return git


@pytest.fixture
async def start(machine):
    """Starts a function as a run of an embedded supervisor, in the project or a folder of it."""
    async with open_supervisor(machine.state) as supervisor:
        yield lambda process, folder=".": supervisor.start(
            process, workspace=machine.project / folder, env=machine.env
        )
