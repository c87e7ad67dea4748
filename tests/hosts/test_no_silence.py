"""When something that the hook rests on has gone, a stop is still held, or the person is told."""

import json
import os
import re
import shutil
import sys

import pytest

from creche.actors.session import markers
from creche.hosts.hook import relay
from tests.hosts.real import ONE


class Profile:
    """One of Claude Code's, with the hooks that `creche install` has written there."""

    def __init__(self, machine, name=".claude", *options):
        self.machine, self.folder = machine, machine.home / name
        self.env = {} if name == ".claude" else {"CLAUDE_CONFIG_DIR": str(self.folder)}
        machine.json("install", "claude-code", *options, env=self.env)

    def hook(self, moment="stop", session="s", **fields):
        text = (self.folder / "settings.json").read_text()
        [command] = re.findall(rf'"([^"]*claude-code {moment} [^"]*)"', text)
        payload = json.dumps({"session_id": session, "cwd": str(self.machine.project), **fields})
        ended = self.machine.run("sh", "-c", command, stdin=payload)
        assert (ended.returncode, ended.stderr) == (0, "")
        return ended.stdout

    def uninstall(self):
        return self.machine.json("uninstall", "claude-code", env=self.env)


def start(machine, session="s", process=ONE):
    flow = machine.process(process)
    return machine.json("start", flow, "--session", session, "--host", "claude-code")


@pytest.mark.parametrize("linked", [None, "settings.json", "skills", "hard"])
def test_uninstalling_from_one_profile_leaves_the_other_whole(machine, linked):
    (machine.home / ".claude").mkdir()
    (machine.home / ".claude-work").mkdir()
    if linked == "hard":
        file = machine.write(machine.home / ".claude/settings.json", "{}")
        (machine.home / ".claude-work/settings.json").hardlink_to(file)
    elif linked:
        (machine.home / ".claude-work" / linked).symlink_to(f"../.claude/{linked}")
    own, work = Profile(machine), Profile(machine, ".claude-work")
    start(machine)
    notes = " ".join(own.uninstall()["notes"])
    assert "The only task." in work.hook()
    assert machine.json("install", "claude-code", env=work.env)["changes"] == []
    assert ("claude-work/settings.json) still uses" in notes, "1 session" in notes) == (
        bool(linked),
        True,
    )
    work.uninstall()
    assert [
        file for file in machine.home.rglob("*") if file.is_file() and file.read_text() != "{}"
    ] == []


def test_a_marker_that_goes_missing_comes_back(machine):
    assert markers.SEAL == relay.SEAL
    profile, bound = Profile(machine), machine.state / "bound"
    start(machine)
    [marker] = bound.iterdir()

    marker.unlink()
    assert "The only task." in profile.hook()
    marker.unlink()
    start(machine, "another")  # The supervisor's own change must not hide the loss.
    assert marker.exists()

    machine.json("shutdown")
    shutil.rmtree(bound)
    assert "The only task." in profile.hook()
    machine.json("shutdown")
    assert profile.hook(session="has no run") == "{}\n"
    assert machine.json("status")["pid"] is None


@pytest.mark.parametrize(
    "gone", [sys.executable, os.path.dirname(os.__file__)], ids=["program", "library"]
)
def test_the_person_is_told_when_the_python_has_gone(machine, gone):
    profile = Profile(machine, ".claude", "--statusline")
    starter = machine.state / "hook/python"
    starter.write_text(starter.read_text().replace(gone, "/upgraded/away"))
    assert profile.hook() == ""  # No session has a run.
    start(machine)
    for moment in ("stop", "session-start"):
        assert "Creche cannot start" in json.loads(profile.hook(moment))["systemMessage"]
    assert "Reinstall Creche" in profile.hook("status")
    assert machine.json("install", "claude-code")["changes"] == []
    assert "The only task." in profile.hook()


def test_a_stale_session_id_is_not_bound_over_the_hosts_own(machine):
    flow = machine.process(ONE)
    shell = {"AGENT_SESSION_ID": "dead", "CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "live"}
    for command in (["start", flow], ["join", "team"], ["resume", "any"]):
        ended = machine.creche(*command, env=shell)
        assert (ended.returncode, "--host claude-code" in ended.stderr) == (1, True)
    machine.json("start", flow, "--host", "claude-code", env=shell)
    inner = {"AGENT_SESSION_ID": "inner", "AGENT_CAPABILITIES_JSON": '{"name": "mine"}'}
    machine.json("start", flow, env=shell | inner)
    unbound = machine.creche("start", flow, env={"GEMINI_CLI": "1"})
    assert "no stop hook holds you" in unbound.stderr
    assert [run["sessionId"] for run in machine.json("runs")] == [None, "inner", "live"]
    doubtful = machine.creche("start", flow, env={"GEMINI_CLI": "1", "AGENT_SESSION_ID": "dead"})
    assert "Gemini CLI is not held to the run" in doubtful.stderr


def test_the_status_line_follows_the_run_and_starts_nothing(machine):
    def line(session="s"):
        return machine.creche("statusline", stdin=json.dumps({"session_id": session})).stdout

    profile = Profile(machine, ".claude", "--statusline")
    assert line() == profile.hook("status") == ""
    view = start(
        machine,
        process="""
            async def process(inputs, ctx):
                ctx.warn("Careful.")
                await ctx.task(Agent("Go", title="Two lines \\x1b[2J"))
                await ctx.breakpoint("Merge?", by="person")
        """,
    )
    for text in (
        line(),
        profile.hook("status"),
        machine.creche("statusline", "--session=s").stdout,
    ):
        assert re.fullmatch(r"creche flow: Two lines \S*\[2J \(host\) · .* s · 1 warning\n", text)
        assert "\x1b" not in text
    assert line("another") == ""
    machine.json("post", view["pendingEffects"][0]["effectId"], "--value", '"done"')
    assert line().startswith("creche flow: NEEDS YOU: Merge? · ")
    machine.json("shutdown")
    assert line().startswith("creche: not running")
    assert machine.json("status")["pid"] is None


@pytest.mark.parametrize("encoding", ["latin-1", "ascii", "utf-8"])
def test_a_terminal_that_lacks_a_character_gets_an_escape(machine, encoding):
    flow = machine.process('async def process(inputs, ctx):\n    return "done \\u2713"')
    ended = machine.creche("run", flow, env={"PYTHONIOENCODING": encoding})
    assert ended.returncode == 0, ended.stderr
    assert "done ✓" in ended.stdout or "done \\u2713" in ended.stdout
