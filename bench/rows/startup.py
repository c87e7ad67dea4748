"""What a person or a host waits for when Creche starts, each as a whole process.

The MCP server is timed from its launch until it has listed its tools, and its memory is read then.
The rest are timed from start to exit. `runs` lists the one run of a daemon that is up, and both
status lines must show that run. `run` is of a process that does nothing, in a home that has been
used, and its daemon is shut down after each, untimed.
"""

import contextlib
import json
from functools import partial

import psutil

from bench.host import Host, installed_hook
from bench.lab import BARE_PYTHON, CRECHE, Lab, Machine
from bench.results import Stopwatch, Trial, interleave, median, require

_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "0"},
}
_OPENING = (
    {"id": 0, "method": "initialize", "params": _HELLO},
    {"method": "notifications/initialized"},
    {"id": 1, "method": "tools/list"},
)


async def measure(lab: Lab) -> None:
    up, down = lab.machine(), lab.machine()
    (down.project / "empty.py").write_text("async def process(inputs, ctx):\n    return 'done'\n")
    resident_mib: list[float] = []

    async def mcp() -> float:
        ms, mib = _list_tools(up)
        resident_mib.append(mib)
        return ms

    async def prints(expected: str, *argv: str, stdin: str = "") -> float:
        output, ms = up.run(*argv, stdin=stdin)
        require(expected in output if expected else not output, (argv, output))
        return ms

    async def run() -> float:
        try:
            output, ms = down.run(*CRECHE, "run", "empty.py")
        finally:
            down.run(*CRECHE, "shutdown")
        require(output == "done\n", output)
        return ms

    await run()
    async with up.daemon() as daemon:
        await (host := Host(up)).begin(daemon)
        status_line = partial(prints, "host_tasks", stdin=host.payload("hook-stop.json"))
        trials: dict[str, Trial] = {
            "bare Python": partial(prints, "", *BARE_PYTHON),
            "MCP": mcp,
            "--help": partial(prints, "Run a process", *CRECHE, "--help"),
            "runs": partial(prints, "host_tasks", *CRECHE, "runs"),
            "run": run,
            "statusline": partial(status_line, *CRECHE, "statusline"),
            "installed": partial(status_line, *installed_hook(up, "status")),
        }
        times = await interleave(trials, lab.size(41, 5), every={"run": 2})

    python = times["bare Python"]
    lab.report("MCP server, to its list of tools", times["MCP"], python, at_most=6)
    lab.report("MCP server, unused", median("resident", resident_mib, "MiB"), at_most=20)
    lab.report("`creche --help`", times["--help"], python, at_most=10)
    lab.report("`creche runs`, daemon up", times["runs"], python, at_most=15)
    lab.report("`creche run` of an empty process, no daemon", times["run"], python, at_most=40)
    lab.report("`creche statusline`", times["statusline"], python)
    lab.report("The installed status command", times["installed"], python)


def _list_tools(machine: Machine) -> tuple[float, float]:
    """The milliseconds until a new server has listed its tools, and its MiB then."""
    with contextlib.ExitStack() as running:
        with Stopwatch() as watch:
            server = running.enter_context(machine.talk_to(*CRECHE, "mcp"))
            for message in _OPENING:
                print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin)
                if "id" in message:
                    reply = json.loads(server.stdout.readline())
        require("run_resume" in [tool["name"] for tool in reply["result"]["tools"]], reply)
        return watch.ms, psutil.Process(server.pid).memory_info().rss / 2**20
