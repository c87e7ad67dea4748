"""One host step: a result goes in, and the next task comes out.

For Creche that is a `task_post` to `creche mcp` over stdio, from the request's first byte to the
reply's last. For Babysitter it is three commands: post, iterate and the stop hook. Both journals
begin with 100 answered tasks, and the next task's title must hold the sum of all the results.
A host also runs Creche's hook before each tool call, so the two together are reported as well.
"""

import itertools
import json
from typing import Any

import msgspec

from bench.host import Host, installed_hook
from bench.lab import CRECHE, Lab
from bench.peers.babysitter import Babysitter
from bench.results import Stopwatch, interleave, median, require
from creche.protocol.present.views import RunView

_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "claude-code", "version": "0"},
}


async def measure(lab: Lab) -> None:
    machine, peer = lab.machine(), Babysitter(lab, 100)
    host, hook, ids = Host(machine), installed_hook(machine, "tool"), itertools.count(1)
    with_hook_ms = []

    def send(**message: object) -> None:
        server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")

    def call(method: str, params: object) -> Any:
        send(id=next(ids), method=method, params=params)
        reply = json.loads(server.stdout.readline())
        require("result" in reply and not reply["result"].get("isError"), reply)
        return reply["result"]

    async def post() -> float:
        ticket = f"toolu_{host.done}"
        payload = host.payload("hook-pre-tool-use.json", tool_use_id=ticket)
        _, hook_ms = machine.run(*hook, stdin=payload)
        params = {
            "name": "task_post",
            "arguments": {"effectId": host.effect_id, "value": 1},
            "_meta": {"claudecode/toolUseId": ticket},
        }
        with Stopwatch() as watch:
            result = call("tools/call", params)
        host.done += 1
        host.take(msgspec.json.decode(result["content"][0]["text"], type=RunView))
        with_hook_ms.append(hook_ms + watch.ms)
        return watch.ms

    async def babysitter() -> float:
        return peer.post() + peer.iterate() + peer.stop()

    async with machine.daemon() as daemon:
        await host.begin(daemon, tasks=100)
        with machine.talk_to(*CRECHE, "mcp") as server:
            call("initialize", _HELLO)
            send(method="notifications/initialized")
            trials = {"Creche": post, "Babysitter": babysitter}
            times = await interleave(trials, lab.size(100, 20), every={"Babysitter": 20})

    theirs = times["Babysitter"]
    lab.report("Host step, times faster than Babysitter", theirs, times["Creche"], at_least=200)
    lab.report("The same, with the hook before the tool", theirs, median("Creche", with_hook_ms))
