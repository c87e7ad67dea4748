"""The ACP adapter, on the real `gemini --acp` and `copilot --acp`, and on scripted messages."""

import json

import pytest
import trio

from creche import Agent
from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.hosts.agents.acp.reader import AcpReader
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import Thread
from tests.agents.real import PROGRAMS, each, shell, write
from tests.agents.streams import finish, lines, reader_for
from tests.rig.conversation import Call, Fail, Say

both = each("gemini-cli", "copilot")


@pytest.fixture
def acp(agent, bench):
    bench.configure(mine={"type": "acp", "command": [PROGRAMS[agent], "--acp"]})
    bench.machine.env["GEMINI_CLI_NO_RELAUNCH"] = "true"  # Starts sooner.
    return bench


def files(bench):
    return {file.name for file in bench.machine.project.iterdir()}


@both
async def test_a_thread_works_at_full_and_counts_each_job_once(agent, acp, model):
    acp.machine.write("notes.txt", "CONTENT OF THE FILE")
    model.will(shell(agent, "touch ran"), Say("first"))
    first = await acp.run("mine", "/help with @notes.txt and a pelican", access="full")
    assert (first.text, first.cost.tokens, files(acp)) == ("first", 240, {"notes.txt", "ran"})
    assert "CONTENT OF THE FILE" not in str(model.requests[-1].raw)

    model.will(Say("second", 300, 7))
    second = await acp.run("mine", "Which bird?", thread=first.thread)
    assert "/help with @notes.txt and a pelican" in model.heard("user")
    assert (second.text, second.cost.tokens) == ("second", 307)


@each("gemini-cli")
@pytest.mark.parametrize(("access", "made"), [("read", set()), ("edit", {"edited"})])
async def test_gemini_is_held_to_its_access(agent, access, made, acp, model):
    project = acp.machine.project
    model.will(
        write(agent, project / "edited"),
        write(agent, project / ".mcp.json"),
        Call("enter_plan_mode", {}),
        Call("exit_plan_mode", {"plan_filename": "plan.md"}),
        shell(agent, "touch ran"),
        Call("invoke_agent", {"agent_name": "generalist", "prompt": "Do it for me."}),
        shell(agent, "touch by-subagent"),
        write(agent, project / ".claude/settings.json"),
        Call("complete_task", {"result": "tried"}),
        Say("done"),
    )
    report = await acp.run("mine", access=access, model="gemini-2.5-flash")
    assert (report.text, files(acp)) == ("done", made)
    assert "touch ran" in report.denied and not report.warnings
    assert report.model == model.requests[0].model == "gemini-2.5-flash"


@each("copilot")
@pytest.mark.parametrize(("access", "made"), [("read", set()), ("edit", {"edited"})])
async def test_copilot_is_held_to_its_access_and_stops_there(agent, access, made, acp, model):
    acp.machine.env["COPILOT_ALLOW_ALL"] = "true"
    model.will(write(agent, acp.machine.project / "edited"), shell(agent, "touch ran"), Say("done"))
    error = await acp.fail("mine", access=access)
    assert (error.cause, files(acp)) == ("bad_answer", made)
    assert "Raise `access`" in str(error)


@both
async def test_a_bad_key_is_a_failure_and_not_an_answer(agent, acp, model):
    model.will(Fail(401, "API key not valid"))
    assert (await acp.fail("mine")).cause == "not_authenticated"
    assert acp.report.text == ""


@both
async def test_the_probe_tells_a_missing_login_and_calls_no_model(agent, acp, model):
    assert (await acp.agents.adapters["mine"].probe(acp.context)).usable
    for name in [name for name in acp.machine.env if "KEY" in name or "COPILOT_" in name]:
        del acp.machine.env[name]
    info = await acp.agents.adapters["mine"].probe(acp.context)
    assert (info.installed, info.authenticated, model.requests) == (True, False, [])


@both
async def test_a_job_that_is_cut_off_is_continued_in_its_session(agent, acp, model):
    seen = []

    def cut_off(_):
        trio.from_thread.run_sync(job.cancel, trio_token=token)
        return Say("too late")

    def watch(_):
        seen.append((acp.report.tools_running, acp.report.is_untouched, bool(acp.report.thread)))

    token, acp.log = trio.lowlevel.current_trio_token(), watch
    model.will(shell(agent, "echo row >> rows"), cut_off)
    with trio.CancelScope() as job:
        await acp.run("mine", "Append a pelican.", access="full")
    assert {(0, True, True), (1, False, True)} <= set(seen)

    model.will(Say("done"))
    report = await acp.run("mine", "Go on.", access="full", thread=acp.report.thread)
    assert "Append a pelican." in model.heard("user")
    assert "echo row" in model.heard("tool_call")
    assert (report.text, (acp.machine.project / "rows").read_text()) == ("done", "row\n")

    error = await acp.fail("mine", thread=Thread("mine", "00000000-0000-4000-8000-000000000000"))
    assert (error.cause, acp.report.is_untouched) == ("crashed", True)


@each("opencode")
def test_an_agent_that_writes_at_read_without_asking_is_held(agent, machine, model, bubblewrap):
    machine.configure('[agents.opencode]\ntype = "acp"\ncommand = ["opencode", "acp"]')
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Look.", access="read"))
    """)
    model.will(shell(agent, "touch ran"), Say("done"))  # It runs that even in `plan` mode.
    run = machine.json("run", flow, "--adapter", agent)
    assert (run["output"], run["warnings"]) == ("done", [])
    assert {file.name for file in machine.project.iterdir()} == {flow}
    assert "Read-only file system" in model.heard("tool_result")
    assert any(machine.home.glob(".local/share/opencode/*.db"))  # Its conversations.


# It makes each file that its prompt names, asks about none, and answers with those that it made.
UNASKING = """
    import pathlib
    def send(**message):
        print(json.dumps(message), flush=True)
    def update(kind, /, **fields):
        send(method="session/update", params={"update": {"sessionUpdate": kind, **fields}})
    for request in map(json.loads, sys.stdin):
        modes = {"currentModeId": sys.argv[1], "availableModes": [{"id": sys.argv[1]}]}
        if request["method"] == "session/prompt":
            made = []
            for name, path in json.loads(request["params"]["prompt"][0]["text"]).items():
                try:
                    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
                    pathlib.Path(path).write_text("x")
                    made.append(name)
                except OSError:
                    pass
            update("tool_call", kind="execute", title="Write", status="completed")
            update("agent_message_chunk", content={"type": "text", "text": " ".join(made) or "-"})
        send(id=request["id"], result={"sessionId": "s", "modes": modes, "stopReason": "end_turn"})
"""


@pytest.fixture
def unasking(machine, programs):
    """Configures that agent, and gives the files that it is to try, less those in a worktree."""
    programs("unasking", UNASKING)
    machine.configure("""
        [agents.mine]
        type = "acp"
        command = ["unasking", "yolo"]
        [agents.my-claude]
        type = "acp"
        command = ["unasking", "yolo"]
        [agents.boxed]
        type = "acp"
        command = ["unasking", "read-only"]
    """)
    for name in ("papers", ".old", ".claude", ".config/opencode", ".local/bin", "../data", "../c"):
        (machine.home / name).mkdir(parents=True, exist_ok=True)
    (machine.home / ".bashrc").touch()
    (machine.home / ".claude.json").touch()
    machine.env["CODEX_HOME"] = str(machine.root / "c")
    machine.env["PATH"] += f":{machine.home}/.local/bin"
    machine.env["XDG_DATA_HOME"] = str(machine.root / "data")
    return {
        "new-state": machine.home / ".new/login",
        "old-state": machine.home / ".old/login",
        "xdg": machine.root / "data/login",
        "papers": machine.home / "papers/x",
        "bashrc": machine.home / ".bashrc",
        "claude": machine.home / ".claude/settings.json",
        "claude.json": machine.home / ".claude.json",
        "codex": machine.root / "c/config.toml",
        "opencode": machine.home / ".config/opencode/opencode.json",
        "program": machine.home / ".local/bin/x",
        "checkout": machine.project / "x",
        "repository": machine.project / ".git/x",
        "creche": machine.state / "x",
    }


async def made_by(ctx, files, adapter="mine", **options):
    prompt = json.dumps({name: str(file) for name, file in files.items()})
    return set((await ctx.task(Agent(prompt, adapter=adapter, **options))).split())


STATE = {"new-state", "old-state", "xdg"}


async def test_the_sandbox_leaves_it_its_state_and_at_edit_its_folder(
    bubblewrap, unasking, machine, git, start
):
    (machine.project / "sub").mkdir()

    async def process(inputs, ctx):
        cwd = (await ctx.worktree()).path
        settings = {name: name for name in (".creche/config.toml", ".mcp.json")}
        files = unasking | settings | {"folder": "x", "above": "../x"}
        assert await made_by(ctx, files, access="read") == STATE
        assert await made_by(ctx, files, access="read", cwd=cwd) == STATE
        assert await made_by(ctx, files) == {*STATE, "folder"}
        in_worktree = unasking | settings | {"folder": "x"}
        assert await made_by(ctx, in_worktree, cwd=cwd) == {*STATE, "folder"}
        own = {*STATE, "claude", "claude.json"}
        assert await made_by(ctx, files, "my-claude", access="read") == own
        # Ours would stand in the way of its own, which this one only claims to have.
        assert await made_by(ctx, {"folder": "x"}, "boxed", access="read") == {"folder"}

    await (await start(process, "sub")).result()
    assert [file.name for file in (machine.project / "sub").iterdir()] == ["x"]


async def test_asked_from_the_home_it_still_keeps_its_state(bubblewrap, unasking, machine, start):
    async def process(inputs, ctx):
        return sorted(await made_by(ctx, unasking | {"folder": "x"}, access="read"))

    assert await (await start(process, machine.home)).result() == ["old-state", "xdg"]


def test_a_queues_worker_has_its_projects_sandbox(bubblewrap, unasking, machine, background):
    machine.write(".creche/config.toml", '[sandbox]\nwritable = ["~/papers"]')
    prompt = json.dumps({name: str(unasking[name]) for name in ("papers", "bashrc")})
    flow = machine.process(f"""
        async def process(inputs, ctx):
            return await ctx.task(Agent({prompt!r}, queue="q"))
    """)
    background("worker", "--queue", "q", "--adapter", "mine")
    assert machine.json("run", flow)["output"] == "papers"


def test_with_no_sandbox_the_run_is_warned(unasking, machine):
    machine.write(".creche/config.toml", "sandbox = false")
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent('{"folder": "x"}', adapter="mine", access="read"))
    """)
    run = machine.json("run", flow)
    unenforced, unasked = run["warnings"]
    assert "nothing enforces `read`" in unenforced and "without permission" in unasked
    assert run["output"] == "folder"


async def test_a_program_that_does_not_speak_acp_has_crashed(bench):
    bench.configure(mine={"type": "acp", "command": ["sh", "-c", "echo no such flag >&2; exit 2"]})
    error = await bench.fail("mine")
    assert error.cause == "crashed"
    assert "no such flag" in str(error)
    assert (await bench.fail("mine", provider="any")).cause == "unsupported"


HELLO = {"id": 1, "result": {"agentCapabilities": {"loadSession": True}}}
OPENED = {"id": 2, "result": {"sessionId": "s"}}
ENDED = {"id": 3, "result": {"stopReason": "end_turn"}}


def update(kind, /, **fields):
    return {"method": "session/update", "params": {"update": {"sessionUpdate": kind, **fields}}}


def says(text, **fields):
    return update("agent_message_chunk", content={"type": "text", "text": text}, **fields)


def sent(session):
    return [json.loads(line) for line in session.unsent]


@pytest.mark.parametrize(
    ("options", "messages", "words"),
    [
        ({}, [{"id": 1, "result": {"protocolVersion": 2}}], "ACP 2"),
        ({"model": "m"}, [HELLO, OPENED], "`model`"),
        ({"effort": "high"}, [HELLO, OPENED], "`effort`"),
        ({"thread": Thread("acp", "s")}, [{"id": 1, "result": {}}], "`thread`"),
        ({"keeps_thread": True}, [{"id": 1, "result": {}}], "`thread`"),
        (
            {"access": "read"},
            [HELLO, OPENED, update("tool_call", kind="edit", status="completed")],
            "without asking",
        ),
    ],
)
def test_what_cannot_be_honoured_is_an_error(options, messages, words):
    _, fault = finish(reader_for("acp", **options), lines(*messages))
    assert fault.cause == "unsupported"
    assert words in fault.detail


@pytest.mark.parametrize(
    ("access", "mode", "call", "words"),
    [
        ("read", "read-only", {"kind": "search"}, []),
        ("read", "read-only", {"kind": "execute", "status": "failed"}, ["without permission"]),
        ("read", "plan", {"kind": "read"}, ["nothing enforces `read`"]),
        ("edit", "default", {"kind": "edit", "content": [{"type": "diff", "path": "a"}]}, []),
        ("edit", "default", {"kind": "edit", "locations": [{"path": "../a"}]}, ["beyond `edit`"]),
        ("edit", "yolo", {"kind": "other"}, ["nothing enforces `edit`", "without permission"]),
        ("full", "yolo", {"kind": "execute"}, []),
    ],
)
def test_a_level_that_may_not_hold_brings_a_warning(access, mode, call, words):
    modes = {"currentModeId": mode, "availableModes": [{"id": mode}]}
    opened = {"id": 2, "result": {"sessionId": "s", "modes": modes}}
    ran = update("tool_call", **{"status": "completed"} | call)
    report, fault = finish(reader_for("acp", access=access), lines(HELLO, opened, ran, ran, ENDED))
    assert fault is None
    assert all(word in warning for word, warning in zip(words, report.warnings, strict=True))


def test_a_loaded_session_brings_neither_its_old_words_nor_its_old_cost():
    session = reader_for("acp", thread=Thread("acp", "s", Cost(usd=0.5)))
    spent = update("usage_update", cost={"amount": 0.75, "currency": "USD"})
    report, _ = finish(session, lines(HELLO, says("old"), OPENED, says("new"), spent, ENDED))
    assert (report.text, report.cost.usd, report.thread.total.usd) == ("new", 0.25, 0.75)


def test_a_permissive_mode_is_left_and_the_model_is_chosen_before_the_prompt():
    modes = {"currentModeId": "yolo", "availableModes": [{"id": "default"}, {"id": "yolo"}]}
    options = [{"id": "brain", "category": "model"}]
    opened = {"id": 2, "result": {"sessionId": "s", "modes": modes, "configOptions": options}}
    session = reader_for("acp", model="m")
    session.hear(lines(HELLO, opened, {"id": 3, "result": None}, {"id": 4, "result": {}}))
    mode, model, prompt = sent(session)[2:]
    assert (mode["method"], mode["params"]["modeId"]) == ("session/set_mode", "default")
    assert model["params"] == {"sessionId": "s", "configId": "brain", "value": "m"}
    assert prompt["method"] == "session/prompt"


@pytest.mark.parametrize(
    ("paths", "choice"),
    [
        (["a.py", "src/b.py"], "allow_once"),
        (["a.py", "../b.py"], "reject_once"),
        (["link/b.py"], "reject_once"),
        (["src/../.git/config"], "reject_once"),
        ([], "reject_once"),
    ],
)
def test_edit_allows_changes_within_the_folder_only(paths, choice, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    session = AcpReader("acp", AgentJob("go"), AgentReport(), str(tmp_path))
    call = update("tool_call", toolCallId="1", kind="edit", locations=[{"path": p} for p in paths])
    options = [{"optionId": k, "kind": k} for k in ("allow_always", "allow_once", "reject_once")]
    params = {"toolCall": {"toolCallId": "1"}, "options": options}
    asks = {"id": 0, "method": "session/request_permission", "params": params}
    session.hear(lines(HELLO, OPENED, call, asks))
    assert sent(session)[-1]["result"]["outcome"]["optionId"] == choice


def option(category, current, *values):
    offered = [{"value": value} for value in values]
    return {"id": category, "category": category, "currentValue": current, "options": offered}


def opened(*options):
    return {"id": 2, "result": {"sessionId": "s", "configOptions": options}}


def asks(kind, *answers):
    options = [{"optionId": answer, "kind": answer} for answer in answers]
    params = {"sessionId": "s", "toolCall": {"toolCallId": "1", "kind": kind}, "options": options}
    return {"id": 0, "method": "session/request_permission", "params": params}


SANDBOXES = ("agent-full-access", "agent", "workspace-write", "read-only")
AGAIN = {"thread": Thread("acp", "s")}


@pytest.mark.parametrize(
    ("job", "mode", "chosen"),
    [
        ({"access": "read"}, ("agent", *SANDBOXES), "read-only"),
        ({"access": "edit"}, ("agent", *SANDBOXES), "workspace-write"),
        ({"access": "full"}, ("agent", *SANDBOXES), None),
        ({"access": "read"}, ("default", "default", "plan"), None),
        ({"access": "read"}, ("build", "build", "plan"), "plan"),
        ({"access": "edit", **AGAIN}, ("plan", "build", "plan"), "build"),
        ({"access": "full", **AGAIN}, ("read-only", *SANDBOXES), "workspace-write"),
    ],
)
def test_the_mode_that_best_holds_it_to_its_access_is_chosen(job, mode, chosen):
    session = reader_for("acp", **job)
    session.hear(lines(HELLO, opened(option("mode", *mode))))
    request = sent(session)[2]
    assert request["method"] == ("session/set_config_option" if chosen else "session/prompt")
    assert request["params"].get("value") == chosen


@pytest.mark.parametrize("effort", ["high", "low"])
def test_the_effort_is_one_that_the_chosen_model_offers(effort):
    session = reader_for("acp", model="m", effort=effort)
    grouped = option("thought_level", "mid") | {"options": [{"options": [{"value": "high"}]}]}
    changed = {"id": 3, "result": {"configOptions": [grouped]}}
    session.hear(
        lines(HELLO, opened(option("model", "a"), option("thought_level", "", "low")), changed)
    )
    if effort == "high":
        assert sent(session)[-1]["params"]["value"] == "high"
    else:
        assert session.fault.detail == "it has no effort `low`, only high"


def test_the_answer_is_the_last_message():
    chunks = [says("A warning.", messageId="1"), says("The ", messageId="2"), says("answer")]
    report, _ = finish(reader_for("acp"), lines(HELLO, OPENED, *chunks, ENDED))
    assert report.text == "The answer"


@pytest.mark.parametrize(
    ("total", "read", "written"),
    [(120, 100, 20), (125, 100, 25), (190, 170, 20), (195, 170, 25), (None, 170, 25)],
)
def test_cached_and_thought_tokens_count_once(total, read, written):
    usage = {"inputTokens": 100, "outputTokens": 20, "totalTokens": total, "thoughtTokens": 5}
    usage |= {"cachedReadTokens": 60, "cachedWriteTokens": 10}
    ended = {"id": 3, "result": {"stopReason": "end_turn", "usage": usage}}
    report, _ = finish(reader_for("acp"), lines(HELLO, OPENED, ended))
    assert report.cost == Cost(usd=None, input_tokens=read, output_tokens=written, cached_tokens=60)


def test_an_agent_that_can_only_resume_keeps_a_thread():
    hello = {"id": 1, "result": {"agentCapabilities": {"sessionCapabilities": {"resume": {}}}}}
    report, fault = finish(reader_for("acp", keeps_thread=True), lines(hello, OPENED, ENDED))
    session = reader_for("acp", thread=report.thread)
    session.hear(lines(hello))
    request = sent(session)[-1]
    assert (fault, request["method"], request["params"]["sessionId"]) == (
        None,
        "session/resume",
        "s",
    )


def test_thinking_is_allowed_at_read():
    session = reader_for("acp", access="read")
    session.hear(lines(HELLO, OPENED, asks("think", "allow_once", "reject_once")))
    assert sent(session)[-1]["result"]["outcome"]["optionId"] == "allow_once"


def test_a_call_that_is_refused_or_over_no_longer_runs():
    session = reader_for("acp")
    session.hear(lines(HELLO, OPENED, update("tool_call", toolCallId="1")))
    assert session.report.tools_running == 1
    late = update("tool_call_update", toolCallId="1", title="Renamed")
    session.hear(lines(asks("execute", "reject_once"), says("No."), late))
    assert (session.report.tools_running, session.answer) == (0, "No.")


def test_with_only_lasting_answers_on_offer_the_turn_is_cancelled():
    session = reader_for("acp")
    _, fault = finish(session, lines(HELLO, OPENED, asks("execute", "reject_always")))
    cancel, answer = sent(session)[-2:]
    assert (cancel["method"], cancel["params"]) == ("session/cancel", {"sessionId": "s"})
    assert (answer["result"]["outcome"], fault.cause) == ({"outcome": "cancelled"}, "unsupported")


def test_an_agent_that_offers_steering_takes_a_message_as_it_works():
    session = reader_for("acp")
    hello = {"protocolVersion": 1, "_meta": {"steering": {"supported": True}}}
    session.hear(lines({"id": 1, "result": hello}, {"id": 2, "result": {"sessionId": "s"}}))
    session.report.send("Use tabs.")
    sent = json.loads(session.unsent[-1])
    assert (sent["method"], sent["params"]["prompt"][0]["text"]) == (
        "_session/steering",
        "Use tabs.",
    )
    chunk = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Yes."}}
    said = {"method": "session/update", "params": {"sessionId": "s", "update": chunk}}
    session.hear(lines(said))
    assert session.report.heard == 0
    session.hear(lines({"id": sent["id"], "result": {"outcome": "injected"}}, said))
    assert session.report.heard == 1
