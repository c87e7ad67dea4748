"""Serves tools over MCP, on a private socket, for as long as a launch lasts.

The MCP SDK would take a second to import, for the four methods that this needs.
"""

import contextlib
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import trio

from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.system import pipes
from creche.hosts.agents.base.dispatch.lines import Lines, decoded
from creche.hosts.agents.base.host.dialect import Json

SERVER_NAME = "creche-task"  # "creche" is a host's server, which a dispatched agent must not have.
PATIENCE_MS = 24 * 3600 * 1000  # For an agent to wait for a call. Each tool has its own timeout.
_RELAY = Path(__file__).with_name("relay.py")
_METHOD_NOT_FOUND = -32601


class ToolReply(NamedTuple):
    """What a call gives the model."""

    text: str
    is_failure: bool = False


def failure(text: str) -> ToolReply:
    return ToolReply(text, is_failure=True)


class ServedTool(NamedTuple):
    """One tool. `call` takes an instance of `arguments`."""

    name: str
    description: str
    arguments: type[msgspec.Struct]
    call: Callable[[Any], Awaitable[ToolReply]]

    @property
    def listing(self) -> Json:
        schema = msgspec.json.schema(self.arguments)["$defs"][self.arguments.__name__]
        shape = {key: schema[key] for key in ("type", "properties", "required")}
        return {"name": self.name, "description": self.description, "inputSchema": shape}


class _Call(msgspec.Struct, frozen=True, rename="camel"):  # The parameters of any request.
    protocol_version: str = ""
    name: str = ""
    arguments: Json | None = None


class _Request(msgspec.Struct, frozen=True):
    method: str
    id: int | str | None = None  # A notification has none.
    params: _Call = _Call()


@dataclass
class ToolServer:
    """A launch's tools, and how its agent reaches them."""

    tools: Sequence[ServedTool]
    socket: str
    marks_failures: bool = True  # If not, only a reply's text tells of one.
    was_listed: bool = False  # The agent has asked what they are.

    @property
    def names(self) -> list[str]:
        return [tool.name for tool in self.tools]

    @property
    def argv(self) -> list[str]:
        """The command that is this server on its standard streams."""
        return [sys.executable, "-IS", str(_RELAY), self.socket]

    @property
    def script_env(self) -> dict[str, str]:
        """The environment that tells a script of ours, inside an agent, of this server."""
        server = {
            "name": SERVER_NAME,
            "socket": self.socket,
            "argv": self.argv,
            "timeout": PATIENCE_MS,
        }
        return {"CRECHE_TOOLBOX": msgspec.json.encode(server).decode()}

    def entry(self, **options: object) -> Json:
        """The server, as most agents' settings name one."""
        command, *arguments = self.argv
        server = {"command": command, "args": arguments, "timeout": PATIENCE_MS, **options}
        return {"mcpServers": {SERVER_NAME: server}}

    async def answer(self, connection: trio.socket.SocketType) -> None:
        """Answer each request in turn, so that commands run in the order that they were given."""
        lines = Lines()
        while data := await pipes.receive(connection.fileno()):
            for line in lines.feed(data):
                request = decoded(line or b"", _Request)
                if request and request.id is not None:
                    reply = {"jsonrpc": "2.0", "id": request.id, **await self._reply(request)}
                    await pipes.send(connection.fileno(), msgspec.json.encode(reply) + b"\n")
        connection.close()

    async def _reply(self, request: _Request) -> Json:
        result: Json
        match request.method:
            case "initialize":
                result = {
                    "protocolVersion": request.params.protocol_version,  # All have these methods.
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": SERVER_NAME, "version": "1"},
                }
            case "ping":
                result = {}
            case "tools/list":
                self.was_listed = True
                result = {"tools": [tool.listing for tool in self.tools]}
            case "tools/call":
                text, is_failure = await self._call(request.params)
                is_error = is_failure and self.marks_failures
                result = {"content": [{"type": "text", "text": text}], "isError": is_error}
            case _:
                return {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
        return {"result": result}

    async def _call(self, call: _Call) -> ToolReply:
        tool = next((tool for tool in self.tools if tool.name == call.name), None)
        if tool is None:
            return failure(f"There is no tool `{call.name}`.")
        try:  # It is not strict, since some models give a number as text.
            arguments = msgspec.convert(call.arguments or {}, tool.arguments, strict=False)
        except msgspec.ValidationError as error:
            return failure(f"{error}.")
        return await tool.call(arguments)


@contextlib.asynccontextmanager
async def serving(tools: Sequence[ServedTool]) -> AsyncIterator[ToolServer]:
    """Serve `tools` for the block, whose end also ends a call that is under way."""
    # What is on this stack outlasts a cancel, or the agent would tell its model of a broken tool.
    with contextlib.ExitStack() as stack:
        # A socket's path must be short, and no command in a sandbox sees the machine's /tmp.
        folder = tempfile.TemporaryDirectory(prefix="creche-", dir="/tmp")
        server = ToolServer(tools, f"{stack.enter_context(folder)}/tools.sock")
        listener = stack.enter_context(trio.socket.socket(trio.socket.AF_UNIX))
        await listener.bind(server.socket)
        listener.listen()

        async def accept(nursery: trio.Nursery) -> None:
            while True:
                connection, _ = await listener.accept()
                nursery.start_soon(server.answer, stack.enter_context(connection))

        async with nursery_until_exit() as nursery:
            nursery.start_soon(accept, nursery)
            yield server
