import pytest

from creche import open_supervisor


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
