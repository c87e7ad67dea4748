"""The command line, as a person and a script use it."""

import json
import os
import pty
import re

import pytest

from creche import CrecheError
from creche._cli import _GROUPS, _PLUMBING, _creche
from creche.actors.home import Home
from creche.hosts.config import load_settings
from tests.daemon.support import ASKING, Fifo

ECHOING = "async def process(inputs, ctx): return inputs"
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e"


def test_a_run_from_start_to_end(machine):
    flow = machine.process("""
        async def process(inputs, ctx):
            answer = await ctx.breakpoint("Which?", ["left", "right"])
            return [answer.option, (await ctx.task(Shell("make"))).exit_code]
    """)
    view = machine.json("start", flow, env={"AGENT_SESSION_ID": "s"})
    assert view["cost"] | {"usd": None, "inputTokens": None} == view["cost"]
    assert view["subprocessSupport"] == "plugin-local"
    assert machine.json("next", "--session", "s")["pendingEffects"] == view["pendingEffects"]
    short = view["runId"][:5]
    assert f"creche approve {view['runId']}-1" in machine.creche("show", short).stdout
    assert "left, right" in machine.creche("approve", f"{short}-1").stderr
    machine.json("approve", f"{short}-1", "--option", "left")
    assert machine.json("pause", short)["status"] == "paused"
    assert [run["runId"] for run in machine.json("runs", "--status", "paused", "--project")] == [
        view["runId"]
    ]
    assert (
        machine.json("runs", "--status", "waiting")
        == machine.json("runs", "--project", "/usr")
        == []
    )
    machine.json("resume", short)
    assert machine.json("post", f"{short}-2", "--value", '{"exitCode": 2}')["output"] == ["left", 2]
    events = machine.events(short)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[2]["kind"], events[2]["externalDispatch"]) == ("breakpoint", False)
    assert [effect["status"] for effect in machine.json("show", short)["effects"]] == [
        "done",
        "failed",
    ]
    assert machine.json("prune", "--older-than", "0")["pruned"] == [view["runId"]]


def test_bad_input_gets_one_clear_error_and_changes_nothing(machine):
    flow = machine.process("""
        import msgspec
        class Inputs(msgspec.Struct):
            count: int = 0
        async def process(inputs: Inputs, ctx):
            await ctx.task(Agent("Go."))
    """)
    machine.write("broken.py", "def process(:")
    run_id = machine.json("start", flow)["runId"]
    before = machine.json("runs"), machine.events(run_id)
    for arguments, said in [
        (["run", "flw.py"], "Did you mean `flow.py`?"),
        (["run", "broken.py"], "broken.py:1"),
        (["run", flow, "-i", "count=many"], "$.count"),
        (["run", flow, "-i", "cuont=1"], "Did you mean `count`"),
        (["run", flow, "-i", "count"], "name=value"),
        (["run", flow, "--inputs", "{"], "--inputs is not JSON"),
        (["run", flow, "--inputs", "[" * 5000], "--inputs is not JSON"),
        (["run", flow, "--inputs", "@absent.json"], "Cannot read"),
        (["run", flow, "--adapter", "codx"], "Did you mean `codex`?"),
        (["start", flow, "--session", "x" * 500], "session id"),
        (["show", "nope"], "`creche runs` lists them"),
        (["logs", f"{run_id}-7"], "There is no effect"),
        (["post", f"{run_id}-1", "--value", "3"], "expected text"),
        (["post", f"{run_id}-1"], "either a `value` or an `error`"),
        (["approve", "nope-1"], "There is no effect"),
        (["fork", run_id], "Only a finished run"),
        (["next"], run_id),
    ]:
        ended = machine.creche(*arguments)
        assert (ended.returncode, ended.stderr.count("\n")) == (1, 1), ended.stderr
        assert said in ended.stderr
    assert (machine.json("runs"), machine.events(run_id)) == before
    assert "Did you mean `status`?" in machine.creche("statsu").stderr


def test_exit_codes(machine):
    for body, code in [("return 1", 0), ("raise ValueError('no')", 1), ("raise SystemExit", 3)]:
        assert (
            machine.creche(
                "run", machine.process(f"async def process(inputs, ctx): {body}")
            ).returncode
            == code
        )


def test_files_are_read_as_people_save_them(machine):
    def save(path, text):
        path.write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode())

    machine.configure("")
    save(machine.state / "keys.env", '# Schlüssel\nexport WORD="naïve café"\n')
    save(machine.state / "config.toml", f'[projects."{machine.project}"]\nenv_file = "keys.env"\n')
    save(machine.project / "my inputs.json", '{\n"who": "Zoë"\n}\n')
    save(
        machine.project / "flow.py",
        """from creche import Shell
async def process(inputs, ctx):
    return "¡" + inputs["who"] + (await ctx.task(Shell("echo ' '$WORD"))).stdout
""",
    )
    assert (
        machine.json("run", "flow.py", "--inputs", "@my inputs.json")["output"]
        == "¡Zoë naïve café\n"
    )
    assert machine.json("run", machine.process(ECHOING), "-i", "a=[1]", "-i", "b:=[1]")[
        "output"
    ] == {"a": "[1]", "b": [1]}


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("[timeouts]\nagnet = 5", "no key `agnet` under [timeouts]. Did you mean `agent`?"),
        ("notfy = []", "Did you mean `notify`?"),
        ("[agents.codex]\nconcurency = 1", "Did you mean `concurrency`?"),
        ("[timeouts]\nagent = 'long'", "timeouts.agent"),
        ("[timeouts", "not valid TOML"),
        (
            "[agents.mine]\ntype = 'cmd'",
            '`agents.mine.type` is \'cmd\'. Choose one of: "acp", "command".',
        ),
        ("[agents.mine]\ncomand = []", "no key `comand` under [agents.mine]"),
        ("[agents.mine]\ncommand = ['a', 1]", "got `int` - at `agents.mine.command[1]`"),
        ("[agents.mine.env]\nPORT = 80", "`agents.mine.env.PORT`: Expected `str`, got `int`"),
        ("[projects.'~/a.b']\nenv_file = 1", '`projects."~/a.b".env_file`: Expected `str`, got'),
        ("[prices.'m-1.5']\ninput = 1", '`prices."m-1.5"`: Object missing required field `output`'),
        ("[prices.m]\ninput = 1\noutput = -1", "`prices.m.output`: Expected `float` >= 0"),
    ],
)
def test_a_bad_config_is_named(machine, config, said):
    machine.configure(config)
    with pytest.raises(CrecheError, match=re.escape(said)):
        load_settings(Home(machine.state))


def test_a_command_says_what_is_wrong_with_the_config(machine):
    machine.configure("[agents.mine]\ncommand = ['a', 1]")
    assert "got `int` - at `agents.mine.command[1]`" in machine.creche("runs").stderr


def test_an_env_file_is_read_as_it_is_written(machine):
    machine.configure('[agents.a]\nenv_file = "keys.env"')
    (machine.state / "keys.env").write_text(
        "A=1 # one\nexport B = '${A} $A'\nC=${A}#x\nD=\"two\\nlines\"\nE=\n"
    )
    env = load_settings(Home(machine.state)).agents["a"].env
    assert env == {"A": "1", "B": "${A} $A", "C": "${A}#x", "D": "two\nlines", "E": ""}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"A=1\n\n\nB: secret\n", "keys.env:4 is not NAME=value"),
        (b"# note\nsecret\n", "keys.env:2 is not NAME=value"),
        (b'A="secret\n', "keys.env:1 is not NAME=value"),
        ("A=secret".encode("utf-16-le"), "keys.env:1 is not NAME=value"),
        ("A=secret".encode("utf-16"), "keys.env is not UTF-8: it may be UTF-16"),
    ],
)
def test_a_bad_env_file_is_named_and_not_quoted(machine, content, said):
    machine.configure('[agents.a]\nenv_file = "keys.env"')
    (machine.state / "keys.env").write_bytes(content)
    with pytest.raises(CrecheError, match=said) as raised:
        load_settings(Home(machine.state))
    assert "secret" not in str(raised.value)


def test_text_that_is_not_utf8_is_refused_and_shown(machine):
    ended = machine.creche("run", machine.process(ECHOING), "-i", "a=caf\udce9")
    assert ended.returncode == 1 and "`caf\\xe9` is not UTF-8" in ended.stderr
    machine.project = machine.root / "d\udce9j\udce0"
    ended = machine.creche("run", machine.process(ECHOING))
    assert ended.returncode == 1 and "/d\\xe9j\\xe0` is not UTF-8" in ended.stderr
    ended = machine.creche("hook", "generic", "tool", stdin='{"session_id": "s"}')
    assert "/d\\xe9j\\xe0` is not UTF-8" in json.loads(ended.stdout)["systemMessage"]
    assert machine.json("runs") == []


def test_a_variable_that_is_not_utf8_stops_no_run(machine):
    machine.env["GECOS"] = "Ren\udce9"
    flow = machine.process("""
        async def process(inputs, ctx):
            return (await ctx.task(Shell("printf hi"))).stdout

        if __name__ == "__main__":
            with connect() as supervisor:
                print(supervisor.start("flow.py").result())
    """)
    assert machine.json("run", flow)["output"] == "hi"
    assert machine.run("python", flow).stdout == "hi\n"


def test_control_characters_never_reach_a_terminal(machine):
    flow = machine.process("""
        async def process(inputs, ctx):
            ctx.log(text := inputs["text"])
            await ctx.task(Shell(["echo", text], title=text))
            raise ValueError(text)
    """)
    ran = machine.creche("run", flow, "-i", f"text={ESCAPES}")
    run_id = machine.json("runs")[0]["runId"]
    outputs = [ran.stdout + ran.stderr]
    for command in ("show", "events", "logs"):
        for flags in ([], ["--json"]):
            ended = machine.creche(command, run_id, *flags)
            outputs.append(ended.stdout + ended.stderr)
    assert all("[2J" in text and not re.search("[\x1b\x07\x9b\u202e]", text) for text in outputs)


def test_logs_follow_a_running_dispatch(machine, background):
    fifo = Fifo(machine)
    flow = machine.process(
        "async def process(inputs, ctx): await ctx.task(Shell(inputs['c'], external=True))"
    )
    run_id = machine.json("start", flow, "-i", f"c=echo first; {fifo.command}")["runId"]
    fifo.reached()
    following = background("logs", "-f", f"{run_id}-1")
    assert following.stdout.readline() == "first\n"
    fifo.open("second")
    assert (following.stdout.read(), following.wait()) == ("second", 0)


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}])
def test_a_question_is_put_to_the_terminal(machine, background, env):
    flow = machine.process("""
        async def process(inputs, ctx):
            return (await ctx.breakpoint("Ship it?", by="person", required=False)).feedback
    """)
    ours, theirs = pty.openpty()
    running = background("run", flow, "--json", stdin=theirs, stderr=theirs, env=env)
    os.close(theirs)
    shown = b""
    for prompt, typed in [(b"n = reject: ", b"n\n"), (b"Feedback, if any: ", b"Later\n")]:
        while prompt not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, typed)
    assert json.loads(running.stdout.read())["output"] == "Later"
    assert b"Ship it?" in shown and (b"\x1b[33m" in shown) == (not env)
    os.close(ours)


def test_an_agents_shell_cannot_answer_for_a_person(machine):
    flow = machine.process(
        "async def process(inputs, ctx): await ctx.breakpoint('Go?', by='person')"
    )
    effect_id = machine.json("start", flow)["pendingEffects"][0]["effectId"]
    for mark in ("CLAUDECODE", "CRECHE_DISPATCHED"):
        assert "Only a person" in machine.creche("approve", effect_id, env={mark: "1"}).stderr
        assert machine.creche("ui", env={mark: "1"}).returncode == 1
    assert machine.json("approve", effect_id)["status"] == "completed"


def test_help_and_completion_list_what_a_person_types(machine):
    listed = re.findall(r"^  ([a-z][a-z-]+)  +[A-Z]", machine.creche("--help").stdout, re.MULTILINE)
    words = {"_CRECHE_COMPLETE": "bash_complete", "COMP_WORDS": "creche ", "COMP_CWORD": "1"}
    completed = [line.partition(",")[2] for line in machine.creche(env=words).stdout.split()]
    assert sorted(listed) == sorted(completed) and "resume" in listed
    assert not {"hook", "mcp", "next", "post", "start"} & set(listed)
    assert "_CRECHE_COMPLETE" in machine.creche("completion", "zsh").stdout


@pytest.mark.parametrize("name", _PLUMBING)
def test_a_hidden_command_still_has_its_help(machine, name):
    assert machine.creche(name, "--help").stdout.startswith(f"Usage: creche {name} ")


def test_the_summaries_in_help_are_the_commands_own():
    listed = {name: text for group in _GROUPS.values() for name, (_, text) in group.items()}
    assert listed == {n: _creche.get_command(None, n).get_short_help_str(70) for n in listed}


def test_help_loads_no_protocol_and_a_single_call_no_event_loop(machine):
    def imports(*arguments):
        ended = machine.creche(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert ended.returncode == 0, ended.stderr
        return {line.rpartition(" ")[2] for line in ended.stderr.splitlines()}

    assert {"click", "msgspec", "trio"} & imports("--help") == {"click"}
    run_id = machine.json("start", machine.process(ASKING))["runId"]
    for arguments in (["runs"], ["next", run_id], ["queue"], ["cancel", run_id]):
        assert {"msgspec", "trio"} & imports(*arguments) == {"msgspec"}


def test_a_run_shows_each_of_its_children_to_the_end(machine):
    flow = machine.process("""
        async def child(name, ctx):
            ctx.on_cleanup(Shell(f"exit 1 # {name}"))
            await ctx.task(Shell(f"echo printed by {name}"))

        async def process(inputs, ctx):
            await ctx.parallel(*(ctx.subprocess(child, name) for name in "abc"))
    """)
    ended = machine.creche("run", flow)
    assert ended.returncode == 0 and ended.stderr.count("exited with 1") == 3
    assert machine.creche("logs", machine.json("runs")[0]["runId"]).stdout.count("printed by") == 3
