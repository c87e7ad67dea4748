"""A supervisor inside the test, with fake agents and a host that the test plays."""

import contextlib
import os
import textwrap
import time
from types import SimpleNamespace

import msgspec
import psutil
import trio
import trio.testing
from msgspec.structs import replace

from creche._runtime.asks import BuiltIns
from creche._runtime.assembly import open_store
from creche.actors.adapter.interface import DISCOVERY_TIMEOUT_S, Adapter
from creche.actors.home import Home, locked
from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.root import Root
from creche.actors.settings import Settings
from creche.protocol import wire
from creche.protocol.host.sessions import Signal
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.parties import AgentInfo, Discovery, Host, HostBehaviour

HOST = Host(name="generic", label="A host", capabilities=("bash", "file-edit"))


class FakeAgent(Adapter):
    """Answers with each of `script` in turn: text, an exception, or an async function."""

    capabilities = ("bash",)

    def __init__(self, name, *script):
        self.name = self.display_name = name
        self.script = list(script)
        self.jobs = []
        self.contexts = []

    async def probe(self, context):
        return AgentInfo(
            name=self.name,
            display_name=self.name,
            installed=True,
            authenticated=True,
            capabilities=self.capabilities,
        )

    async def run(self, job, context, report):
        self.jobs.append(job)
        self.contexts.append(context)
        report.cost = Cost(usd=None, input_tokens=100, output_tokens=20)
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if isinstance(step, Exception):
            raise step
        report.text = await step(job, context, report) if callable(step) else step


class Gate:
    """Holds a real process until the test lets it go. It tells the test its pid."""

    def __init__(self, folder, name):
        self._said, self._go = folder / f"{name}.said", folder / f"{name}.go"
        ends = []
        for fifo in (self._said, self._go):
            os.mkfifo(fifo)
            ends.append(os.open(fifo, os.O_RDWR))
        self._hear, self._tell = map(trio.lowlevel.FdStream, ends)
        self.command = f"echo $$ > '{self._said}'; read word < '{self._go}'; echo $word"

    async def reached(self):
        line = b""
        while not line.endswith(b"\n"):
            line += await self._hear.receive_some(1)
        return int(line)

    async def open(self, word="go"):
        await self._tell.send_all(f"{word}\n".encode())


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Lab:
    def __init__(self, root, store_url=None):
        self.home = Home(root / "state")
        self.project = root / "project"
        self.project.mkdir(exist_ok=True)
        self.env = {"PATH": os.defpath, "HOME": str(root)}
        self.store_url = store_url
        self._offset = None
        self.alerts, self.alerted = trio.open_memory_channel(10_000)

    @contextlib.asynccontextmanager
    async def open(self, *fakes, **settings):
        async def discover(context, force=False, timeout_s=DISCOVERY_TIMEOUT_S):
            found = [await fake.probe(context) for fake in fakes]
            for at, fake in enumerate(fakes):
                if getattr(fake, "probe_s", 0) > timeout_s:
                    found[at] = replace(found[at], authenticated=False, probe_status="timeout")
            return Discovery(available=bool(found), agents=tuple(found))

        async def deliver(alert, context):
            await self.alerts.send(alert)

        roster = SimpleNamespace(adapters={a.name: a for a in fakes}, discover=discover)
        parts = (roster, BuiltIns(roster), deliver, self.now)
        settings = msgspec.convert(settings, Settings)
        with locked(self.home), contextlib.closing(open_store(self.home, self.store_url)) as store:
            async with (
                Root(self.home, settings, store, *parts).open() as self.root,
                nursery_until_exit() as self.nursery,
            ):
                self.store, self.published, self.ask = store, self.root.published, self.root.api.ask
                yield self

    def now(self):
        """The wall clock, which jumps with the event loop's."""
        self._offset = self._offset or time.time() - trio.current_time()
        return self._offset + trio.current_time()

    def caller(self, session=None, channel=None):
        channel = channel or ("mcp" if session else "cli")
        host = (HOST, HostBehaviour()) if session else ()
        return wire.Caller(channel, session, None, str(self.project), self.env, *host)

    def write(self, text, name="flow.py"):
        (self.project / name).write_text("from creche import *\n" + textwrap.dedent(text))
        return name

    def gate(self, name="gate"):
        return Gate(self.project, name)

    async def start(self, process, inputs=None, session="s", **options):
        function = process if callable(process) else None
        request = wire.Start(
            "" if function else process, inputs, caller=self.caller(session), **options
        )
        return await self.ask(request, function)

    async def run(self, process, inputs=None, **options):
        """With no host, to its end or its pause."""
        view = await self.start(process, inputs, None, hostless=True, **options)
        return await self.wait(view)

    async def wait(self, view):
        return await self.ask(wire.Wait(view.run_id))

    async def show(self, view):
        return await self.ask(wire.Show(view.run_id, caller=self.caller()))

    async def resume(self, view, function=None, session=None, **options):
        return await self.ask(
            wire.Resume(view.run_id, caller=self.caller(session), **options), function
        )

    async def post(self, view, value="done", session="s"):
        """Answers the first pending effect of a view or a verdict."""
        effect_id = view.pending_effects[0].effect_id
        return await self.ask(wire.Post(effect_id, value, caller=self.caller(session)))

    async def hook(self, moment="stop", session="s", behaviour=None, **details):
        about = (session, str(self.project), HOST, behaviour or HostBehaviour(), self.env)
        return await self.ask(wire.Hook(Signal(moment, *about, **details)))

    async def events(self, view, kind=None):
        events = await self.root.journal.events(getattr(view, "run_id", view))
        return [event for event in events if kind in (None, event.__struct_config__.tag)]

    async def types(self, view):
        return [event.__struct_config__.tag for event in await self.events(view)]

    async def until(self, view, kind, count=1):
        """Wait for the journal to have so many events of that kind."""
        while True:
            change = self.published.next_change()
            if len(found := await self.events(view, kind)) >= count:
                return found
            await change.wait()

    async def jump_until(self, clock, seconds, view, kind):
        """Jump again and again, until the journal has an event of that kind."""
        while not await self.events(view, kind):
            clock.jump(seconds)
            await trio.testing.wait_all_tasks_blocked(0.05)
