"""Real hosts with Creche installed. The test itself plays their model, one reply at a time.

with open_hosts(machine, "claude-code", "codex") as hosts:
    session = hosts.headless("claude-code")
    view = session.call("run_start", process="flow.py")
    reason = session.stop()     # The model ends its turn, and hears why it may not.
    session.finish()            # It ends its turn, and the host exits.
"""

import contextlib
import json
import queue
import re
import shlex
import shutil
import subprocess
import time

import psutil
import tomlkit

from tests.agents.real import PROGRAMS, shell
from tests.conftest import missing
from tests.rig.conversation import Call, Say
from tests.rig.server import scripted_model

# A prompt with these words is a dispatch, which the model answers with its agent's name.
WHO = "Say which agent you are."
# And one with these gets 7,500 characters.
OPINION = "Give your opinion at length."
LONG = " ".join(f"word{n:05}" for n in range(750))
ONE = """
    async def process(inputs, ctx):
        return await ctx.task(Agent("The only task."))
"""
PATIENCE_S = 120
ONE_GEMINI_PROCESS = "GEMINI_CLI_NO_RELAUNCH"  # It starts a third sooner so.

_PREFIXES = {
    "claude-code": "mcp__creche__",
    "codex": "mcp__creche.",
    "gemini-cli": "mcp_creche_",
    "copilot": "creche-",
    "qwen-code": "mcp__creche__",
    "pi": "mcp__creche__",
}
_IMPATIENT = ("codex", "qwen-code")  # They do not always wait for a server to start.
# The tools that the installer leaves to the person.
_ASKED_FOR = ("run_start", "run_resume", "queue_join", "process_check", "agent_ask")
_HEADLESS = {
    "claude-code": ["claude", "--print", "--output-format=stream-json", "--verbose"],
    "codex": ["codex", "exec", "--json", "--skip-git-repo-check"],
    "gemini-cli": ["gemini", "--output-format=stream-json"],
    "copilot": ["copilot", "--output-format=json"],
    "qwen-code": ["qwen", "--approval-mode=default"],
    "pi": ["pi", "--print"],
}
_INTERACTIVE = {
    "claude-code": ["claude", "--permission-mode=default"],
    "codex": ["codex"],
    "qwen-code": ["qwen", "--yolo"],
    "pi": ["pi"],
}
_ECHO_S = 5
_APPROVING_FLAGS = {
    "claude-code": [f"--allowedTools=mcp__creche__{tool}" for tool in _ASKED_FOR],
    "copilot": [f"--allow-tool=creche({tool})" for tool in _ASKED_FOR],
    "qwen-code": ["--allowed-tools=mcp__creche"],
}


def effect_in(reason):
    return re.search(r'"effectId": "([^"]+)"', reason)[1]


def until(condition, what):
    """For what announces itself in no other way, such as a screen's text."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, f"never saw {what() if callable(what) else what}"
        time.sleep(0.1)
    return found


class Model:
    """One agent's model. A host's request waits for the test to answer it."""

    def __init__(self, agent):
        self.agent = agent
        self.requests = queue.Queue()
        self.replies = queue.Queue()

    def __call__(self, conversation):
        if "unproductive_state" in json.dumps(conversation.raw.get("generationConfig")):
            # In a long turn, Gemini CLI asks whether the agent is going round in circles.
            return Say('{"unproductive_state_analysis": "no", "unproductive_state_confidence": 0}')
        if not conversation.tools:  # A side request, as for a session's title.
            return Say("a title", 0, 0)
        if any(WHO in turn.text for turn in conversation.turns if turn.role == "user"):
            return Say(self.agent, 700, 30)
        if any(OPINION in turn.text for turn in conversation.turns if turn.role == "user"):
            return Say(LONG)
        self.requests.put(conversation)
        return self.replies.get()


class Session:
    def __init__(self, machine, model):
        self.machine = machine
        self.model = model
        self.conversation = None  # The request that waits for an answer.
        self._deadline = time.monotonic() + PATIENCE_S

    def listen(self):
        """Wait for the host's next request, and give what is new in it."""
        self.conversation = None
        while not self.conversation:
            running = self.is_running()
            with contextlib.suppress(queue.Empty):
                self.conversation = self.model.requests.get(timeout=0.1)
            assert self.conversation or running, f"the host asked nothing more:\n{self.output()}"
        turns = self.conversation.turns
        spoken = [i for i, turn in enumerate(turns) if turn.role in ("assistant", "tool_call")]
        return "\n".join(turn.text for turn in turns[max(spoken, default=-1) + 1 :])

    def context(self):
        return "\n".join(turn.text for turn in self.conversation.turns)

    def reply(self, reply):
        self._deadline = time.monotonic() + PATIENCE_S
        self.model.replies.put(reply)

    def start_call(self, tool, **arguments):
        name = _PREFIXES[self.model.agent] + tool
        while self.model.agent in _IMPATIENT and name not in self.conversation.tools:
            self.reply(shell(self.model.agent, "sleep 1"))
            self.listen()
        self.reply(Call(name, arguments))

    def call_for_text(self, tool, **arguments):
        self.start_call(tool, **arguments)
        self.listen()
        return [turn.text for turn in self.conversation.turns if turn.role == "tool_result"][-1]

    def call(self, tool, **arguments):
        """Call one of Creche's tools, and give the JSON of its reply."""
        text = self.call_for_text(tool, **arguments)
        assert '{"' in text, text
        return json.JSONDecoder().raw_decode(text, text.index('{"'))[0]

    def post(self, view, value):
        [task] = view["pendingEffects"]
        return self.call("task_post", effectId=task["effectId"], value=value)

    def stop(self, words="I am done."):
        """End the turn, expecting to be blocked, and give the reason."""
        self.reply(Say(words))
        return self.listen()


class Headless(Session):
    def __init__(self, machine, model, prompt, options):
        super().__init__(machine, model)
        self._log = machine.root / f"{model.agent}-{time.monotonic_ns()}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*_HEADLESS[model.agent], *options],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=machine.project,
                env=machine.env,
            )
        with self.process.stdin as stdin:
            stdin.write(prompt.encode())

    def is_running(self):
        return self.process.poll() is None and time.monotonic() < self._deadline

    def output(self):
        return self._log.read_text()

    def finish(self):
        """End the turn, expecting the host to exit, and give all that it printed."""
        self.reply(Say("I am done."))
        while self.is_running():
            assert self.model.requests.empty(), f"the host goes on:\n{self.listen()}"
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(0.1)
        assert self.process.poll() == 0, self.output()
        return self.output()

    def close(self):
        if self.process.poll() is None:
            _end(self.process.pid)


class Terminal(Session):
    """A host's interactive screen, in a tmux server of its own."""

    def __init__(self, machine, model, argv):
        super().__init__(machine, model)
        self._socket = machine.root / f"{model.agent}.tmux"
        command = f"{shlex.join(argv)}; cat"  # What it last printed stays to be seen.
        self._tmux("new-session", "-d", "-x", "200", "-y", "100", command)
        self._pid = int(self._tmux("display-message", "-p", "#{pid}"))

    def is_running(self):
        return psutil.pid_exists(self._pid) and time.monotonic() < self._deadline

    def output(self):
        return self._tmux("capture-pane", "-p", "-J")

    def shows(self, text):
        until(lambda: text in " ".join(self.output().split()), lambda: f"{text}\n{self.output()}")

    def hides(self, text):
        until(lambda: text not in self.output(), lambda: f"{text} go\n{self.output()}")

    def press(self, *keys):
        self._deadline = time.monotonic() + PATIENCE_S
        self._tmux("send-keys", *keys)

    def type(self, text):
        for at_work in ("to interrupt", "esc to cancel"):
            self.hides(at_work)  # A host refuses some commands during a turn.
        # For a moment after some commands a host drops what is typed, and nothing shows how long.
        until(lambda: self._paste(text), lambda: f"{text}\n{self.output()}")
        self.press("Enter")

    def _paste(self, text):
        """Whether it shows. Codex would take an Enter after quick keys for a line of a paste."""
        self._tmux("set-buffer", text, ";", "paste-buffer", "-p")
        deadline = time.monotonic() + _ECHO_S
        while text not in " ".join(self.output().split()):
            if time.monotonic() > deadline:
                self._tmux("send-keys", "C-u")  # In case it is only late.
                return False
            time.sleep(0.1)
        return True

    def resize(self, columns, rows):
        self._tmux("resize-window", "-x", str(columns), "-y", str(rows))

    def hang_up(self):
        self._tmux("kill-server")

    def close(self):
        _end(self._pid)

    def _tmux(self, *arguments):
        return self.machine.run("tmux", "-u", "-S", str(self._socket), *arguments).stdout


class Hosts:
    def __init__(self, machine, models, stack):
        self.machine = machine
        self.models = models
        self._stack = stack
        self._flags = {agent: [] for agent in models}

    def install(self, *agents, scope="user", trust=True, approve=True):
        """`creche install`, and then the approvals that it leaves to the person."""
        self.machine.json("install", *agents, "--scope", scope)
        if trust and "codex" in agents:
            _trust_codex(self.machine)
        if not approve:
            return
        self._flags |= _APPROVING_FLAGS
        if "gemini-cli" in agents:
            rule = {"mcpName": "creche", "toolName": _ASKED_FOR, "decision": "allow", "priority": 1}
            policies = self.machine.home / ".gemini" / "policies"
            policies.mkdir(exist_ok=True)
            (policies / "mine.toml").write_text(tomlkit.dumps({"rule": [rule]}))
        if "codex" in agents:
            with _codex_settings(self.machine, scope) as settings:
                tools = settings["mcp_servers"]["creche"]["tools"]
                for tool in _ASKED_FOR:
                    tools[tool] = {**tools.get(tool, {}), "approval_mode": "approve"}

    def headless(self, agent, prompt="Use Creche.", *options):
        """A session whose model has been asked for its first reply."""
        session = Headless(
            self.machine, self.models[agent], prompt, [*self._flags[agent], *options]
        )
        self._stack.callback(session.close)
        session.listen()
        return session

    def terminal(self, agent, argv=None, folder=None):
        """A session that waits for a prompt: the agent's own, or one that `argv` opens."""
        if not shutil.which("tmux"):
            missing("tmux", "install it")
        if agent == "claude-code":
            file = self.machine.home / ".claude.json"
            trusted = {str(folder or self.machine.project): {"hasTrustDialogAccepted": True}}
            file.write_text(json.dumps(json.loads(file.read_text()) | {"projects": trusted}))
        argv = argv or [*_INTERACTIVE[agent], *self._flags[agent]]
        session = Terminal(self.machine, self.models[agent], argv)
        self._stack.callback(session.close)
        hint = "manual mode on" if "--permission-mode=default" in argv else "shift+tab"
        session.shows(
            {"claude-code": hint, "qwen-code": "Type your message"}.get(agent, "scripted")
        )
        return session


@contextlib.contextmanager
def open_hosts(machine, *agents):
    """Point each agent at a model of its own. Nothing is installed yet."""
    with contextlib.ExitStack() as stack:
        models = {agent: Model(agent) for agent in agents}
        machine.env[ONE_GEMINI_PROCESS] = "true"
        for agent, model in models.items():
            machine.point_at(stack.enter_context(scripted_model(model)), PROGRAMS[agent])
            stack.callback(model.replies.put, Say("The test is over."))
        yield Hosts(machine, models, stack)


@contextlib.contextmanager
def _codex_settings(machine, scope="user"):
    file = (machine.home if scope == "user" else machine.project) / ".codex" / "config.toml"
    settings = tomlkit.parse(file.read_text())
    yield settings
    file.write_text(tomlkit.dumps(settings))


def _trust_codex(machine):
    """What Codex saves when a person trusts the folder, and then its hooks."""
    with _codex_settings(machine) as settings:
        settings["projects"] = {str(machine.project): {"trust_level": "trusted"}}
    requests = [
        {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "t", "version": "0"}}},
        {"method": "initialized"},
        {"id": 1, "method": "hooks/list", "params": {"cwds": [str(machine.project)]}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["codex", "app-server"], env=machine.env, text=True, **pipes) as server:
        print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
        reply = next(m for m in map(json.loads, server.stdout) if m.get("id") == 1)
    hooks = reply["result"]["data"][0]["hooks"]
    with _codex_settings(machine) as settings:
        settings["hooks"] = {"state": {h["key"]: {"trusted_hash": h["currentHash"]} for h in hooks}}


def _end(pid):
    """End a process that a test started, and those under it."""
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(family[:1], timeout=10)
