"""The installed hook. It runs at every turn of every session, so it only passes bytes on.

`creche install` copies this file into Creche's home and adds a call of `main`. Python runs it
with `-I -S`, and on the common paths it imports only modules written in C: `os` or `json` alone
would cost more than all the rest.
"""

import posix
import sys

VERSION = "relay 1"
PRINT, WAKE = b"0", b"2"  # How an answer begins.

_SILENCE = PRINT + b"{}\n"
_HANDSHAKE = (
    b"GET /v1/hook HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: Y3JlY2hlIGhvb2sga2V5IQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)
_PARENT = posix.getppid()


def main(
    bound: str,
    socket: str,
    command: list[str],
    broken: dict[str, str],
    marks: list[str],
    woken: int,
) -> None:
    """`command` starts `creche hook`, and `broken` is what to tell each host if that fails.

    The variables `marks` show a session that Creche started. The exit status `woken` wakes a host.
    """
    _, host, moment = sys.argv
    env = posix.environ
    payload = sys.stdin.buffer.read()
    answer = b""
    if any(mark.encode() in env for mark in marks):
        answer = _SILENCE
    elif not env.get(b"CRECHE_URL"):
        if matters(bound, moment, _session_id(payload)):
            head = [part.encode() for part in (VERSION, host, moment)] + [posix.getcwdb()]
            head += [name + b"=" + value for name, value in env.items()]
            answer = _ask_daemon(socket, b"\0".join(head) + b"\0\0" + payload, moment)
        else:
            answer = _SILENCE
    answer = answer or _ask_command([*command, host, moment], payload)
    answer = answer or (PRINT + broken[host].encode() if moment == "stop" else _SILENCE)
    wakes = answer[:1] == WAKE
    with open(2 if wakes else 1, "wb") as stream:
        stream.write(answer[1:])
    posix._exit(woken if wakes else 0)


def matters(bound: str, moment: str, session_id: bytes) -> bool:
    """Whether the supervisor could have anything to say."""
    if moment == "tool" or not session_id:
        return True
    if moment == "session-start":  # After /clear, the run belongs to a session with another id.
        return posix.access(bound, 0) and bool(posix.listdir(bound))
    return posix.access(f"{bound}/{session_id.hex()}", 0) or posix.access(f"{bound}/any", 0)


def _session_id(payload: bytes) -> bytes:
    """Empty unless it is plain to see. A quote inside a JSON string is escaped, so cannot match."""
    if payload.count(b'"session_id"') + payload.count(b'"sessionId"') != 1:
        return b""
    rest = payload.partition(b'"session_id"')[2] or payload.partition(b'"sessionId"')[2]
    parts = rest.split(b'"', 2)
    plain = len(parts) == 3 and parts[0].strip() == b":" and b"\\" not in parts[1]
    return parts[1] if plain and rest.rstrip().endswith(b"}") else b""


def _ask_daemon(path: str, frame: bytes, moment: str) -> bytes:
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
        size = len(frame)
        length = b"\xfe" + size.to_bytes(2) if size < 2**16 else b"\xff" + size.to_bytes(8)
        length = bytes([0x80 | size]) if size < 126 else length
        peer.sendall(b"\x82" + length + bytes(4) + frame)  # A mask of zeros changes nothing.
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


def _ask_command(command: list[str], payload: bytes) -> bytes:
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
