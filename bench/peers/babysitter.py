"""Babysitter's published command line, on the same process as `flows.host_tasks`.

Posting results one by one takes it quadratic time, so the first step of a long journal is done
for real and its files are cloned for the rest. Its own replay must then accept them all.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from bench.lab import Lab
from bench.peers.install import babysitter_of
from bench.results import require

_SESSION, _RUN = "bench-session", "bench-run"
_BASE32 = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_PROCESS = """
const step = {
  id: 'step',
  build: ({ sum }) => ({ kind: 'agent', title: `sum=${sum}`, agent: { prompt: 'Add one.' } }),
};
exports.process = async (inputs, ctx) => {
  for (let sum = 0; ; ) sum += (await ctx.task(step, { sum })).n;
};
"""


class Babysitter:
    """A session whose run has a task pending after `effects` finished ones. Times are in ms."""

    def __init__(self, lab: Lab, effects: int) -> None:
        self._program = str(babysitter_of(lab.scratch))
        self._machine = machine = lab.machine()
        runs = machine.project / ".a5c" / "runs"
        machine.env |= {
            "PATH": os.environ["PATH"],  # It has Node.js.
            "BABYSITTER_RUNS_DIR": str(runs),
            "BABYSITTER_SESSION_ID": _SESSION,
            "AGENT_SESSION_ID": _SESSION,
            "OTEL_SDK_DISABLED": "true",
        }
        (entry := machine.project / "process.cjs").write_text(_PROCESS)
        made, _ = self._call(
            *("run:create", "--process-id", "bench", "--run-id", _RUN, "--prompt", "count"),
            *("--entry", f"{entry}#process", "--harness", "claude-code"),
        )
        self._session = Path(made["session"]["stateFile"])
        self._fresh_session = self._session.read_bytes()
        self._done = 0
        self.iterate()
        self.post()
        _clone(runs / _RUN, self._task, effects)
        self._done = effects
        self.iterate()

    def iterate(self) -> float:
        reply, ms = self._call("run:iterate", _RUN)
        self._task = reply["nextActions"][0]
        require(self._task["taskDef"]["title"] == f"sum={self._done}", reply)
        return ms

    def post(self) -> float:
        self._done += 1
        result = ("--status", "ok", "--value-inline", '{"n":1}')
        return self._call("task:post", _RUN, self._task["effectId"], *result)[1]

    def stop(self) -> float:
        self._session.write_bytes(self._fresh_session)  # Or it gives up on so fast a host.
        payload = json.dumps({"session_id": _SESSION, "hook_event_name": "Stop"})
        hook = ("hook:run", "--hook-type", "stop", "--harness", "claude-code")
        reply, ms = self._call(*hook, stdin=payload)
        require(reply.get("decision") == "block", reply)
        return ms

    def _call(self, *arguments: str, stdin: str = "") -> tuple[Any, float]:
        output, ms = self._machine.run(self._program, *arguments, "--json", stdin=stdin)
        return json.loads(output), ms


def _clone(run: Path, first: dict[str, str], count: int) -> None:
    files = sorted((run / "journal").glob("*.json"))
    events = [text for file in files if first["effectId"] in (text := file.read_text())]
    task = run / "tasks" / first["effectId"]
    task_files = {file.name: file.read_text() for file in task.iterdir() if file.is_file()}
    seq, last_id = len(files), files[-1].name.split(".")[1]

    def renumbered(text: str, step: int) -> str:
        text = text.replace(first["effectId"], _ulid_after(first["effectId"], step))
        return text.replace(first["stepId"], f"S{step:06}")

    for step in range(2, count + 1):
        (folder := task.with_name(renumbered(task.name, step))).mkdir()
        for name, text in task_files.items():
            (folder / name).write_text(renumbered(text, step))
        for text in events:
            event = json.loads(renumbered(text, step))
            del event["checksum"]
            if "invocationHash" in (data := event["data"]):
                data["invocationHash"] = _digest(data["invocationKey"])
            event["checksum"] = _digest(_pretty(event))
            seq += 1
            name = f"{seq:06}.{_ulid_after(last_id, seq)}.json"
            (run / "journal" / name).write_text(_pretty(event))


def _ulid_after(ulid: str, offset: int) -> str:
    number = offset + sum(_BASE32.index(c) * 32**power for power, c in enumerate(reversed(ulid)))
    return "".join(_BASE32[number >> shift & 31] for shift in range(125, -1, -5))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _pretty(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
