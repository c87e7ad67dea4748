import pytest

from tests.workspace.team import Team


@pytest.fixture
def sh(machine):
    """Runs a script in the project, as a person whom git knows."""
    (machine.home / ".gitconfig").write_text(
        '[user]\nname = Pat\nemail = pat@localhost\n[protocol "file"]\nallow = always\n'
        "[init]\ndefaultBranch = main\n"
    )

    def sh(script):
        ended = machine.run("sh", "-ec", script)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    return sh


@pytest.fixture
def spaced_home(machine):
    """Gives the state folder the name that it has on a Mac."""
    machine.state = machine.root / "Application Support/creche"
    machine.state.parent.mkdir()
    machine.env["CRECHE_HOME"] = str(machine.state)


@pytest.fixture
async def team(machine):
    team = Team(machine)
    async with team.lab.open(team.author, team.reviewer):
        yield team
