"""The wire: who gets in, what a bad message costs, and what survives a broken connection."""

import contextlib
import errno
import json
import random
import socket
import typing
from urllib.parse import urlsplit

import jsonschema
import pytest
import trio
import trio_websocket as ws
import trustme

from creche import CrecheError
from creche.actors.home import Home
from creche.actors.kernel.supervision import supervise
from creche.hosts.client import socket as client_socket
from creche.hosts.client.connection import open_connection
from creche.hosts.handshake import AccessPolicy
from creche.hosts.server import gateway
from creche.hosts.server.listeners import HomeSocket, serving
from creche.protocol import wire
from creche.protocol.base.limits import MAX_MESSAGE_BYTES
from creche.protocol.wire.schema import json_schema
from tests.daemon.support import ASKING, kill_daemon
from tests.hosts.test_mcp import connect

TOKEN = "a-token-of-enough-length"
MANY = """
    async def process(inputs, ctx):
        return [await ctx.task(Agent(f"Step {n}")) for n in range(30)]
"""


@pytest.fixture
def serve(machine, background):
    def start(*flags, address="127.0.0.1:0"):
        daemon = background("serve", "--listen", address, *flags, env={"CRECHE_TOKEN": TOKEN})
        return daemon.stdout.readline().split()[-1]

    return start


def opened(url, token=TOKEN):
    headers = [(b"Authorization", f"Bearer {token}".encode())]
    return ws.open_websocket_url(f"{url}/v1", extra_headers=headers, max_message_size=2**28)


async def exchange(connection, request):
    await connection.send_message(json.dumps({"id": 1, "request": request}))
    while (reply := json.loads(await connection.get_message()))["type"] == "item":
        pass
    return reply


def status_of(url, path="/v1", **changes):
    address = urlsplit(url)
    headers = {
        "Host": address.netloc,
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
        "Sec-WebSocket-Version": "13",
        "Authorization": f"Bearer {TOKEN}",
    } | changes
    lines = [f"GET {path} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items() if v), "", ""]
    with socket.create_connection((address.hostname, address.port)) as peer:
        peer.sendall("\r\n".join(lines).encode())
        return int(peer.recv(4096).split()[1])


def test_tcp_checks_the_token_the_origin_the_host_and_the_version(serve):
    url = serve()
    assert status_of(url) == status_of(url, Origin=url.replace("ws", "http")) == 101
    assert status_of(url, Authorization="") == status_of(url, Authorization="Bearer é") == 401
    assert status_of(url, Origin="http://other.test") == status_of(url, Origin="null") == 403
    assert status_of(url, Host="other.test") == status_of(url, Host="other.test", Upgrade="") == 403
    assert status_of(url, "/v2") == status_of(url, "/v1/hook") == 426
    assert status_of(url, "/../_daemon.py", Upgrade="") == 404


@pytest.mark.parametrize(
    ("field", "listed"), [("run_id", wire.AboutRun), ("effect_id", wire.AboutEffect)]
)
def test_every_request_with_an_id_is_listed_to_have_it_spelt_out(field, listed):
    requests = typing.get_args(wire.OneShot | wire.Subscription)
    with_id = {kind for kind in requests if field in kind.__struct_fields__}
    assert with_id == set(typing.get_args(listed))


def test_beyond_loopback_needs_tls(machine):
    assert "needs TLS" in machine.creche("serve", "--listen", "0.0.0.0:0").stderr
    assert "in the clear" in machine.creche("runs", env={"CRECHE_URL": "ws://far.test:1"}).stderr


def test_a_remote_client_works_over_tls_and_keeps_its_environment(machine, serve):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(machine.root / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        machine.root / "cert.pem"
    )
    machine.env["WHERE"] = "server"
    url = serve("--tls-cert", str(machine.root / "cert.pem"), "--use-own-environment")
    far = {
        "CRECHE_URL": url,
        "CRECHE_TOKEN": TOKEN,
        "CRECHE_HOME": str(machine.root / "far"),
        "WHERE": "client",
    }
    assert "CRECHE_CA_FILE" in machine.creche("runs", env=far).stderr
    far["CRECHE_CA_FILE"] = str(machine.root / "ca.pem")
    refused = machine.creche("runs", env=far | {"CRECHE_TOKEN": "not-the-right-token"}).stderr
    assert "token is wrong" in refused and "not-the-right" not in refused
    flow = machine.process("""
        async def process(inputs, ctx):
            where = await ctx.task(Shell("echo $WHERE", external=True))
            await ctx.task(Agent(f"It ran on the {where.stdout}"))
    """)
    machine.json("start", flow, "--session", "s", env=far)
    payload = json.dumps({"session_id": "s", "cwd": str(machine.project)})
    command = machine.creche("hook", "generic", "--print-command", env=far).stdout
    assert "It ran on the server" in machine.run("sh", "-c", command, stdin=payload, env=far).stdout
    assert not (machine.root / "far" / "journal.db").exists()


async def test_frames_fit_the_schema_and_bad_ones_cost_only_an_error(machine, serve):
    url, chance, schema = serve(), random.Random(0), json_schema()
    start = {
        "type": "start",
        "process": machine.process(ASKING),
        "caller": {"workspace": str(machine.project)},
    }
    async with opened(url) as connection:
        jsonschema.validate({"id": 1, "request": start}, schema)
        reply = await exchange(connection, start)
        jsonschema.validate(reply, schema)
        jsonschema.validate(reply["value"], schema["answers"]["start"] | {"$defs": schema["$defs"]})
        effect_id = reply["value"]["pendingEffects"][0]["effectId"]
        whole = json.dumps(
            {"id": 1, "request": {"type": "post", "effectId": effect_id, "value": 3}}
        ).encode()
        frames = [whole[:cut] for cut in range(len(whole))] + [
            chance.randbytes(n) for n in range(200)
        ]
        for frame in [
            *frames,
            whole,
            whole.replace(b"3}", b"[" * 100_000),
            whole.replace(b"post", b"boast"),
        ]:
            await connection.send_message(frame)
            assert json.loads(await connection.get_message())["error"]["code"] == "invalid"
        odd = [
            None,
            -1,
            2**70,
            1e308,
            "",
            "\0",
            "é" * 3000,
            "../x-1",
            effect_id,
            [],
            ["\0"],
            {},
            True,
        ]
        for kind in sorted(
            set(schema["answers"]) - {"shutdown", "wait", "changes", "events", "take"}
        ):
            definition = next(
                d
                for d in schema["$defs"].values()
                if d.get("properties", {}).get("type", {}).get("enum") == [kind]
            )
            for _ in range(40):
                fields = [
                    f for f in definition["properties"] if f not in ("type", "waitS", "follow")
                ]
                request = {
                    f: chance.choice(odd)
                    for f in fields
                    if f in definition["required"] or chance.random() < 0.2
                }
                reply = await exchange(connection, request | {"type": kind})
                assert reply.get("error", {}).get("code") != "internal", (kind, request, reply)
        with pytest.raises(ws.ConnectionClosed):
            await connection.send_message("x" * (MAX_MESSAGE_BYTES + 1))
            await connection.get_message()
    for size in range(0, 40_000, 999):
        async with await trio.open_unix_socket(Home(machine.state).socket) as stream:
            with contextlib.suppress(trio.BrokenResourceError):
                await stream.send_all(chance.randbytes(size) + b"\r\n\r\n")
    assert len(machine.json("runs")) == 1


async def test_a_reader_that_stalls_holds_up_nobody_and_misses_nothing(machine, serve):
    url = serve()
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Agent("Begin."))
            for n in range(40):
                await ctx.step(str, "x" * 500_000)
    """)
    run_id = machine.json("start", flow)["runId"]
    async with opened(url) as slow:
        await slow.send_message(
            json.dumps({"id": 1, "request": {"type": "events", "runId": run_id, "follow": True}})
        )
        machine.json("post", f"{run_id}-1", "--value", '"go"')
        assert machine.json("next", run_id, "--wait", "100")["status"] == "completed"
        heard = []
        while (reply := json.loads(await slow.get_message()))["type"] == "item":
            heard += [event["seq"] for event in reply["value"]]
    assert heard == list(range(1, 86))


async def test_reconnection_neither_drops_nor_repeats_an_event_or_a_post(machine, monkeypatch):
    call, heard, cuts = client_socket.Socket.call, [], iter(range(10**6))

    async def losing_replies(self, request, emit):
        answer = await call(self, request, emit)
        if isinstance(request, wire.Post) and next(cuts) % 13 == 0:
            await trio.to_thread.run_sync(kill_daemon, machine)
            raise CrecheError("The reply was lost.", "disconnected")
        return answer

    async def take(page):
        heard.extend(event.seq for event in page)

    monkeypatch.setattr(client_socket.Socket, "call", losing_replies)
    run_id = machine.json("start", machine.process(MANY))["runId"]
    async with (
        open_connection(Home(machine.state), machine.env) as connection,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(connection.stream, wire.Events(run_id, follow=True), take)
        for n in range(1, 31):
            view = await connection.ask(wire.Post(f"{run_id}-{n}", str(n)))
    assert view.output == [str(n) for n in range(1, 31)]
    assert heard == list(range(1, 64))


async def test_a_daemon_of_another_protocol_is_named_with_the_remedy(machine, monkeypatch):
    machine.json("runs")
    monkeypatch.setattr(client_socket, "PATH", "/v2")
    async with open_connection(Home(machine.state), machine.env) as connection:
        with pytest.raises(CrecheError, match=r"speaks protocol 1.*creche shutdown"):
            await connection.ask(wire.ListRuns())


async def test_the_dashboards_token_cannot_run_code(machine):
    address, _, token = machine.json("ui")["url"].partition("/#token=")
    async with opened(address.replace("http", "ws"), token) as connection:
        assert (await exchange(connection, {"type": "runs"}))["value"] == []
        for request in ({"type": "start", "process": "x"}, {"type": "resume", "reload": True}):
            assert (await exchange(connection, request))["error"]["code"] == "forbidden"


@contextlib.asynccontextmanager
async def listening(lab):
    await (own := HomeSocket(lab.home, lambda: True)).listen()
    front = gateway.Gateway(lab.root.api, lab.project, None)
    async with supervise(serving("socket", [own], front, AccessPolicy())):
        yield


async def test_a_failed_accept_costs_no_connection(lab, monkeypatch, caplog):
    accept, failures = trio.SocketListener.accept, []

    async def failing(listener):
        if failures:
            raise failures.pop()
        return await accept(listener)

    monkeypatch.setattr(trio.SocketListener, "accept", failing)
    async with lab.open(), listening(lab), open_connection(lab.home, {}, False) as first:
        earlier = await first.connect()
        failures.append(OSError(errno.EMFILE, "Too many open files"))
        for _ in range(2):
            async with open_connection(lab.home, {}, False) as later:
                assert await later.ask(wire.ListRuns()) == []
        assert await earlier.call(wire.ListRuns(), None) == []
    assert "socket crashed" in caplog.text


async def test_connections_beyond_the_limit_are_refused(lab, monkeypatch):
    monkeypatch.setattr(gateway, "MAX_CONNECTIONS", 2)
    async with lab.open(), contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(listening(lab))
        first, second, third = [
            await stack.enter_async_context(open_connection(lab.home, {}, False)) for _ in range(3)
        ]
        assert await first.ask(wire.ListRuns()) == await second.ask(wire.ListRuns()) == []
        with pytest.raises(CrecheError, match="limit of 2 connections"):
            await third.ask(wire.ListRuns())


async def test_a_worker_and_an_mcp_server_reach_a_remote_supervisor_over_tls(
    machine, serve, background
):
    authority, pem = trustme.CA(), machine.root / "cert.pem"
    authority.cert_pem.write_to_path(machine.root / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    far = {
        "CRECHE_URL": serve("--tls-cert", str(pem)),
        "CRECHE_TOKEN": TOKEN,
        "CRECHE_CA_FILE": str(machine.root / "ca.pem"),
        "CRECHE_HOME": str(machine.root / "far"),
    }
    flow = machine.process("""
        async def process(inputs, ctx):
            return (await ctx.task(Shell("printf $WHERE", queue="q"))).stdout
    """)
    background("worker", "--queue", "q", env=far | {"WHERE": "afar"})
    run_id = machine.json("run", flow)["runId"]
    async with connect(machine, env=far) as call:
        assert (await call("run_status", runId=run_id))["output"] == "afar"
    assert not (machine.root / "far" / "journal.db").exists()
