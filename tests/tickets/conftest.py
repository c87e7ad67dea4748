import pytest

from creche.tickets import read_tickets


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Saves a list in a folder that is no repository, and reads it."""
    monkeypatch.chdir(tmp_path)

    def read(text, name="TODO.md"):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_tickets(name)

    return read


@pytest.fixture
def sh(machine, monkeypatch):
    """Runs a script in a new repository, which is also the test's own folder."""
    (machine.home / ".gitconfig").write_text("[user]\nname = Pat\nemail = pat@localhost\n")
    monkeypatch.chdir(machine.project)

    def sh(script):
        ended = machine.run("sh", "-ec", script)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout.strip()

    sh("git init -q; git commit -q --allow-empty -m First")
    return sh
