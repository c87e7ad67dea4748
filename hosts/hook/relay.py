"""The installed hook. It runs at every turn of every session, so it only passes bytes on.

`creche install` copies this file into Creche's home, beside a program that calls `main`. Python
runs that with `-I -S`, and on the common paths this imports only modules written in C: `os` or
`json` alone would cost more than all the rest.
"""

import posix
import sys

VERSION = "relay 1"
# An answer begins with one of these.
PRINT = b"0"
WAKE = b"2"
SEAL = 1_000_000_000  # The time of change that the supervisor gives to its folder of markers.

_NOT_RUNNING = b"creche: not running. The run goes on at this session's next stop.\n"
_SILENCE = PRINT + b"{}\n"
_HANDSHAKE = (
    b"GET /v1/hook HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: Y3JlY2hlIGhvb2sga2V5IQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)
_PARENT = posix.getppid()


def main(
    home: str,
    socket: str,
    command: list[str],
    broken: dict[str, str],
    marks: list[str],
    woken: int,
) -> None:
    """Answer one call of a hook, and exit.

    `command` starts `creche hook`, and `broken` is what to tell each host if that fails. The
    variables `marks` show a session that Creche started. The exit status `woken` wakes a host.
    """
    _, host, moment = sys.argv
    env = posix.environ
    payload = sys.stdin.buffer.read()
    answer = b""
    if moment == "status":
        answer = PRINT + status_line(home, socket, command, payload)
    elif any(mark.encode() in env for mark in marks):
        answer = _SILENCE
    elif not env.get(b"CRECHE_URL"):
        if matters(home, moment, _session_id(payload)):
            answer = _ask_daemon(socket, _frame(host, moment, env, payload), moment)
        else:
            answer = _SILENCE
    if not answer:
        answer = _ask_command([*command, host, moment], payload)
    if not answer:
        answer = PRINT + broken[host].encode() if moment == "stop" else _SILENCE
    wakes = answer[:1] == WAKE
    with open(2 if wakes else 1, "wb") as stream:
        stream.write(answer[1:])
    posix._exit(woken if wakes else 0)


def status_line(home: str, socket: str, command: list[str], payload: bytes) -> bytes:
    """The session's status line, which is empty if it has no run. It never starts a daemon."""
    if posix.environ.get(b"CRECHE_URL"):
        return _ask_command([*command, "generic", "status"], payload)[1:]
    session_id = _session_id(payload)
    if not matters(home, "status", session_id):
        return b""
    if answer := _ask_daemon(socket, _frame("generic", "status", {}, payload), "status"):
        return answer[1:]
    return _NOT_RUNNING if session_id and _is_marked(home, session_id.hex()) else b""


def matters(home: str, moment: str, session_id: bytes) -> bool:
    """Whether the supervisor could have anything to say."""
    if moment == "tool" or not session_id:
        return True
    if not _is_sealed(home):
        return posix.access(f"{home}/supervisor.lock", 0)  # Or no run was ever started.
    if moment == "session-start":  # After /clear, the run belongs to a session with another id.
        return bool(posix.listdir(f"{home}/bound"))
    return _is_marked(home, session_id.hex()) or _is_marked(home, "any")


def _is_sealed(home: str) -> bool:
    """Whether the sessions' markers are as the supervisor left them."""
    try:
        return posix.stat(f"{home}/bound").st_mtime == SEAL
    except OSError:
        return False


def _is_marked(home: str, name: str) -> bool:
    return posix.access(f"{home}/bound/{name}", 0)


def _frame(host: str, moment: str, env: dict[bytes, bytes], payload: bytes) -> bytes:
    head = [part.encode() for part in (VERSION, host, moment)]
    head.append(b"/" if moment == "status" else posix.getcwdb())
    head += [name + b"=" + value for name, value in env.items()]
    return b"\0".join(head) + b"\0\0" + payload


def _session_id(payload: bytes) -> bytes:
    """The session's id, found without a parser. Empty unless it is plain to see.

    A quote inside a JSON string is escaped, so the text of a prompt cannot match.
    """
    if payload.count(b'"session_id"') + payload.count(b'"sessionId"') != 1:
        return b""
    rest = payload.partition(b'"session_id"')[2] or payload.partition(b'"sessionId"')[2]
    parts = rest.split(b'"', 2)
    plain = len(parts) == 3 and parts[0].strip() == b":" and b"\\" not in parts[1]
    return parts[1] if plain and rest.rstrip().endswith(b"}") else b""


def _ask_daemon(path: str, frame: bytes, moment: str) -> bytes:
    """The daemon's answer, or nothing if `creche hook` must be asked instead."""
    import _socket

    peer = _socket.socket(_socket.AF_UNIX)
    heard = bytearray()

    def take(count: int) -> bytes:
        while len(heard) < count:
            try:
                if not (data := peer.recv(2**16)):
                    raise ConnectionError
                heard.extend(data)
            except TimeoutError:
                if _is_abandoned():
                    posix._exit(0)
        taken = bytes(heard[:count])
        del heard[:count]
        return taken

    lost = b""
    try:
        peer.settimeout(2)
        peer.connect(path)
        peer.sendall(_HANDSHAKE)
        if not peer.recv(4096).startswith(b"HTTP/1.1 101"):  # The daemon writes its head whole.
            return b""
        peer.sendall(_websocket_message(frame))
        if moment == "wake":
            lost = _SILENCE  # A waiter must not bring back a daemon that was shut down.
        kind, size = take(2)
        if size >= 126:
            size = int.from_bytes(take(2 if size == 126 else 8))
        return take(size) if kind == 0x82 else lost
    except OSError:
        return lost
    finally:
        peer.close()


def _websocket_message(data: bytes) -> bytes:
    """One binary frame from a client. It must have a mask, and one of zeros changes nothing."""
    size = len(data)
    if size < 126:
        length = bytes([0x80 | size])
    elif size < 2**16:
        length = b"\xfe" + size.to_bytes(2)
    else:
        length = b"\xff" + size.to_bytes(8)
    return b"\x82" + length + bytes(4) + data


def _ask_command(command: list[str], payload: bytes) -> bytes:
    """The answer of `creche hook`, or nothing if that fails."""
    import subprocess

    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
    except OSError:
        return b""
    unsent: bytes | None = payload
    while True:
        try:
            output, errors = child.communicate(unsent, timeout=2)
            break
        except subprocess.TimeoutExpired:
            unsent = None
            if _is_abandoned():
                child.kill()
    if child.returncode == 2 and b"[creche]" in errors:
        return WAKE + errors
    return PRINT + output if child.returncode == 0 else b""


def _is_abandoned() -> bool:
    """Whether the host has gone, or has ended the shell that it started us with."""
    import select

    output = select.poll()
    output.register(1, select.POLLHUP)
    return posix.getppid() != _PARENT or bool(output.poll(0))
