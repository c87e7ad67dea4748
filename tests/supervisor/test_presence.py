"""What a supervisor remembers of a session between its hooks."""

import math

import trio
from trio.testing import wait_all_tasks_blocked

from creche.actors.session.presence import Presence
from creche.protocol.host.sessions import Signal
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller


def hook(moment, workspace):
    return Signal(
        moment, "s", workspace, Host(name="h", label="H"), HostBehaviour(), env={"IN": workspace}
    )


def test_a_call_gets_the_folder_and_environment_of_the_hook_before_a_tool():
    presence = Presence()
    presence.learn_from_hook(hook("prompt", "/first"))
    assert presence.complete_caller(Caller("mcp", "s")).workspace is None
    presence.learn_from_hook(hook("tool", "/tool"))
    presence.learn_from_hook(hook("stop", "/later"))
    caller = presence.complete_caller(Caller("mcp", "s"))
    assert (caller.workspace, caller.env) == ("/tool", {"IN": "/tool"})
    assert presence.complete_caller(Caller("cli", "s", workspace="/own")).workspace == "/own"


async def test_only_the_latest_hook_that_waits_is_woken():
    presence = Presence()
    reasons = {}

    async def wait(name):
        reasons[name] = await presence.wait_for_wake(math.inf)

    async with trio.open_nursery() as nursery:
        for name in ("earlier", "later"):
            nursery.start_soon(wait, name)
            await wait_all_tasks_blocked()
        assert presence.wake("Go on.")
    assert reasons == {"earlier": None, "later": "Go on."}


async def test_a_wake_that_no_hook_took_goes_to_the_next_one_once():
    presence = Presence()
    assert not presence.wake("Go on.")
    assert await presence.wait_for_wake(0) == "Go on."
    assert await presence.wait_for_wake(0) is None


async def test_a_missed_wake_is_dropped_by_a_turn_or_by_later_news():
    presence = Presence()
    presence.wake("Go on.")
    presence.forget_missed_wake()
    assert await presence.wait_for_wake(0) is None
    presence.wake("Go on.")
    presence.wake(None)
    assert await presence.wait_for_wake(0) is None
