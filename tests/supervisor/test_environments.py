"""The rules by which a run's environment comes, is renewed and goes."""

import msgspec
import pytest

from creche.actors.run.environments import Environments
from creche.actors.settings import Settings
from creche.actors.system.contexts import ExecContexts
from creche.protocol.journal import events as ev
from creche.protocol.run.decisions import begin
from creche.protocol.wire import Caller


def run_of(run_id="root", ancestors=(), session=None):
    source = ev.Source("flow.py", "process", {})
    start = ev.RunStarted(run_id, source, None, "/project", "disabled", 0, ancestors=ancestors)
    return begin([start, ev.SessionBound(session, "host")] if session else [start], 0).run


def owner(**settings):
    return Environments(ExecContexts(None, msgspec.convert(settings, Settings)))


def caller(key, channel="cli", session=None):
    return Caller(channel, session, env={"KEY": key})


def key_of(environments, run):
    return environments.context(run).env.get("KEY")


def test_a_child_has_whatever_its_root_has_with_the_configuration_added():
    environments = owner(projects={"/project": {"env": {"REGION": "north"}}})
    root = run_of()
    child = run_of("child", ancestors=("root",))
    environments.begin(root, caller("first"))
    environments.note_resume(root, caller("second"))
    assert key_of(environments, child) == "second"
    assert environments.context(child).env["REGION"] == "north"


def test_only_the_first_caller_after_a_restart_restores_it(monkeypatch):
    monkeypatch.setenv("KEY", "the supervisor's")
    environments = owner()
    restored = []
    environments.listeners.append(restored.append)
    root = run_of()
    environments.recover(root)
    environments.restore(root, Caller())
    assert not environments.has(root.id) and key_of(environments, root) is None
    environments.restore(root, caller("first"))
    environments.restore(root, caller("second"))
    assert key_of(environments, root) == "first"
    assert restored == [root]


def test_a_supervisor_may_be_set_to_lend_its_own(monkeypatch):
    monkeypatch.setenv("KEY", "the supervisor's")
    environments = owner(use_own_environment=True)
    environments.recover(run_of())
    assert key_of(environments, run_of()) == "the supervisor's"


@pytest.mark.parametrize(
    ("note", "later", "kept"),
    [
        (Environments.note_session_call, caller("second", "mcp", "s"), "second"),
        (Environments.note_session_call, caller("second", "agent-shell", "s"), "first"),
        (Environments.note_resume, caller("second", "agent-shell", "s"), "second"),
        (Environments.note_resume, caller("second"), "first"),
    ],
)
def test_who_may_replace_what_a_session_brought(note, later, kept):
    environments = owner()
    root = run_of(session="s")
    environments.begin(root, caller("first", "mcp", "s"))
    note(environments, root, later)
    assert key_of(environments, root) == kept


def test_none_is_kept_for_a_family_that_is_not_served_here():
    environments = owner()
    root = run_of()
    environments.begin(root, caller("first"))
    environments.drop(root.id)
    environments.note_resume(root, caller("second"))
    assert environments.is_empty
