"""No reader of a run sees its secrets, though its commands get them. Every key here is made up."""

import msgspec
import pytest

from creche import Agent, Shell
from creche.protocol import wire
from tests.lab import FakeAgent

TOKEN = "npm_Hx71QwErTy93LmNb55Vc"
PASSWORD = "Zq8xVb27KkPw04mm"
CARELESS = """
    async def check(inputs, ctx):
        await ctx.task(Shell(inputs["check"], title=f"{'.' * 36}{inputs['check']}{'.' * 99}"))
        ctx.warn(f"{inputs['check']} is slow")

    async def process(inputs, ctx):
        ctx.log(f"running {inputs['check']}")
        await ctx.breakpoint(f"Run {inputs['check']}?")
        await ctx.subprocess(check, inputs)
        return {"summary": f"{inputs['check']} passes"}
"""
CHECK = f"T={TOKEN}; echo $T | tee -a used"


async def streamed(lab, request):
    items = []

    async def take(item):
        items.append(item)

    await lab.root.api.stream(request, take)
    return items


async def all_said_of(lab, view):
    """What each kind of reader is told of a run and its children, as one text."""
    tree = await lab.ask(wire.Tree(view.run_id))
    said = [
        tree,
        await lab.ask(wire.ReportOn(view.run_id)),
        await lab.ask(wire.ListRuns()),
        await lab.show(view),
    ]
    for run_id in [view.run_id, *tree.children]:
        said += await streamed(lab, wire.Events(run_id))
        said += await streamed(lab, wire.Logs(f"{run_id}-1"))
    return msgspec.json.encode(said).decode()


def has_part_of(secret, text):
    return any(secret[start : start + 8] in text for start in range(len(secret) - 7))


async def test_a_secret_in_an_input_is_used_but_never_shown_even_after_a_restart(lab):
    lab.env["NPM_TOKEN"] = TOKEN
    async with lab.open():
        view = await lab.start(lab.write(CARELESS), {"check": CHECK}, None, hostless=True)
        alert = await lab.alerted.receive()
        assert "T=[hidden];" in alert.message
        assert not has_part_of(TOKEN, await all_said_of(lab, view))

    del lab.env["NPM_TOKEN"]
    async with lab.open():
        await lab.post(await lab.resume(view), {"approved": True}, session=None)
        assert (await lab.wait(view)).status == "completed"
    assert (lab.project / "used").read_text() == f"{TOKEN}\n"

    async with lab.open():
        said = await all_said_of(lab, view)
    assert "running T=[hidden]; echo" in said
    assert not has_part_of(TOKEN, said)


async def test_a_secret_that_only_an_input_sets_is_known_by_its_name(lab):
    async def process(inputs, ctx):
        ctx.log(str(inputs))
        return (await ctx.task(Shell(inputs["check"]))).stdout

    goal = "Set API_KEY=settings.read_api_key() and TOKEN_NAME=DEFAULT_SERVICE_ACCOUNT."
    async with lab.open():
        view = await lab.run(process, {"check": f'NPM_TOKEN="{TOKEN}" env', "goal": goal})
        said = await all_said_of(lab, view)
    assert "NPM_TOKEN=[hidden]\n" in view.output
    assert not has_part_of(TOKEN, said) and goal in said


async def test_one_agents_key_is_hidden_in_what_any_command_prints(lab):
    async def process(inputs, ctx):
        return (await ctx.task(Shell("cat written"))).stdout

    (lab.project / "written").write_text(TOKEN)
    async with lab.open(agents={"ann": {"env": {"ANN_API_KEY": TOKEN}}}):
        assert (await lab.run(process)).output == "[hidden]"


async def test_a_fork_hides_what_the_run_before_it_did(lab):
    flow = lab.write("""
        async def process(inputs, ctx):
            await ctx.task(Shell(inputs["check"] + "; test -e mended", check=True))
    """)
    lab.env["NPM_TOKEN"] = TOKEN
    async with lab.open():
        failed = await lab.run(flow, {"check": CHECK})
        del lab.env["NPM_TOKEN"]
        (lab.project / "mended").touch()
        fork = await lab.ask(wire.Fork(failed.run_id, caller=lab.caller()))
        assert (await lab.wait(fork)).status == "completed"
        assert not has_part_of(TOKEN, await all_said_of(lab, fork))


async def test_a_password_of_the_projects_env_file_stays_out_of_results_and_reports(lab):
    (lab.project / ".env").write_text(f"DATABASE_URL=postgres://app:{PASSWORD}@db/app\n")

    async def process(inputs, ctx):
        ctx.log(f"It has {(lab.project / '.env').read_text()}")
        return (await ctx.task(Shell('. ./.env; echo "cannot reach $DATABASE_URL"'))).stdout

    async with lab.open():
        view = await lab.run(process)
        assert view.output == "cannot reach postgres://app:[hidden]@db/app\n"
        (lab.project / ".env").write_text("")
        assert not has_part_of(PASSWORD, await all_said_of(lab, view))


async def test_a_process_gets_a_key_that_it_asks_for_and_its_report_does_not(lab):
    key = "ghp_" + "Zq8xW3vK7pLm2Rt9YhB4nC6dF1gJ5sA0Uo3e"

    async def process(inputs, ctx):
        return (await ctx.task(Shell(f"printf {key}"))).stdout

    async with lab.open():
        view = await lab.run(process)
        page = (await lab.ask(wire.ReportOn(view.run_id))).markdown
    assert view.output == key
    assert "[hidden]" in page and not has_part_of(key, page)


@pytest.mark.parametrize(("access", "is_given"), [("read", False), ("edit", True)])
async def test_an_agent_that_only_reads_is_given_no_secret(lab, access, is_given):
    async def process(inputs, ctx):
        await ctx.task(Agent(f"`{CHECK}` passes.", access=access))

    lab.env["NPM_TOKEN"] = TOKEN
    async with lab.open(ann := FakeAgent("ann", "Good.")):
        await lab.run(process)
    assert (TOKEN in ann.jobs[0].prompt) == is_given
    assert ("[hidden] stands for a secret" in ann.jobs[0].prompt) != is_given


async def test_a_host_is_given_its_command_whole(lab):
    async def process(inputs, ctx):
        await ctx.task(Shell(CHECK, external=False))

    lab.env["NPM_TOKEN"] = TOKEN
    async with lab.open():
        view = await lab.start(process)
    assert view.pending_effects[0].command == CHECK
