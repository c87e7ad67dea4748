"""What is acknowledged is stored, whatever fails before it or happens beside it."""

import contextlib

import pytest
import trio

from creche import Agent, CrecheError
from creche.protocol import wire
from creche.protocol.base.errors import StoreOutage


async def one_task(inputs, ctx):
    return await ctx.task(Agent("Go."))


@contextlib.contextmanager
def outage(store, method, when=lambda *_: True):
    def failing(*arguments):
        if when(*arguments):
            raise StoreOutage("The disk is full.", "unavailable")
        return real(*arguments)

    real = getattr(store, method)
    setattr(store, method, failing)
    try:
        yield
    finally:
        setattr(store, method, real)


async def test_a_session_write_that_is_sent_again_after_a_failure_is_stored(lab):
    join = wire.JoinQueue("q", caller=lab.caller("s"))
    async with lab.open():
        with outage(lab.store, "commit"):
            for _ in range(2):
                with pytest.raises(CrecheError, match="disk is full"):
                    await lab.ask(join)
        await lab.ask(join)
        assert [session.queues for session in lab.store.sessions()] == [("q",)]


@pytest.mark.parametrize("delay", range(8))
async def test_a_join_beside_a_resume_is_kept(lab, delay):
    async with lab.open():
        view, caller = await lab.start(one_task, session="old"), lab.caller("new")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lab.ask, wire.Resume(view.run_id, caller=caller))
            for _ in range(delay):
                await trio.lowlevel.checkpoint()
            nursery.start_soon(lab.ask, wire.JoinQueue("q", caller=caller))
        # The store has one connection, which the supervisor's thread may still be using.
        [session] = await lab.root.journal.call(lab.store.sessions)
        assert (session.id, session.run_id, session.queues) == ("new", view.run_id, ("q",))


@pytest.mark.parametrize("method", ["commit", "page"])
async def test_an_outage_as_a_child_starts_holds_its_parent_up_and_says_so(lab, clock, method):
    async def parent(inputs, ctx):
        await ctx.task(Agent("First"))
        return await ctx.subprocess(one_task)

    def is_of_the_child(subject, *_):
        run_ids = [subject] if method == "page" else [w.summary.run_id for w in subject]
        return any(run_id != view.run_id for run_id in run_ids)

    async with lab.open():
        view = await lab.start(parent)
        with outage(lab.store, method, is_of_the_child):
            with contextlib.suppress(CrecheError):
                await lab.post(view)
            assert "held up. The disk is full" in (await lab.alerted.receive()).message
            with pytest.raises(CrecheError, match="disk is full"):
                await lab.show(view)
        clock.jump(1)
        while lab.published.troubles:
            await lab.published.next_change().wait()
        assert (await lab.post(await lab.hook())).output == "done"


async def test_reading_a_run_that_is_not_served_here_fails_with_the_store(lab):
    async def parent(inputs, ctx):
        return await ctx.subprocess(one_task)

    async with lab.open():
        view = await lab.start(parent)
        lab.root.runs.abandon(view.run_id)
        with (
            outage(lab.store, "page", lambda run_id, *_: run_id != view.run_id),
            outage(lab.store, "root_of"),
            pytest.raises(CrecheError, match="disk is full"),
        ):
            await lab.show(view)
