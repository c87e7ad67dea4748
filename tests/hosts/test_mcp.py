"""The MCP server, as the official SDK's client sees it."""

import contextlib
import json

import mcp_types
import pytest
from mcp import Client, StdioServerParameters

from creche.hosts.mcp.tools import TOOLS

# A server asks with a request of its own in the first era, and by replying in the second.
eras = pytest.mark.parametrize("era", ["legacy", "2026-07-28"])

COUNT = """
    import msgspec

    class Inputs(msgspec.Struct):
        what: str

    class Count(msgspec.Struct):
        n: int

    async def process(inputs: Inputs, ctx):
        count = await ctx.task(Agent(f"Count the {inputs.what}.", output=Count))
        try:
            await ctx.task(Shell("make"))
        except TaskFailed as failure:
            return [count.n, type(failure).__name__]
"""
GATED = """
    async def process(inputs, ctx):
        answers = [
            await ctx.breakpoint("Deploy?", ["eu", "us"], by="person", required=False),
            await ctx.breakpoint("Announce?", by="person", required=False),
        ]
        return [[answer.approved, answer.option, answer.feedback] for answer in answers]
"""


class Tools:
    def __init__(self, client):
        self.client = client

    async def text(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        return result.content[0].text

    async def __call__(self, tool, **arguments):
        return json.loads(await self.text(tool, **arguments))

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content[0].text
        assert "Traceback" not in result.content[0].text
        return result.content[0].text


@contextlib.asynccontextmanager
async def connect(machine, era="legacy", env=None, **options):
    server = StdioServerParameters(
        command="creche", args=["mcp"], env=machine.env | (env or {}), cwd=machine.project
    )
    async with Client(server, mode=era, **options) as client:
        yield Tools(client)


def only_effect(view):
    [effect] = view["pendingEffects"]
    return effect["effectId"]


class Person:
    def __init__(self, *answers):
        self.answers = list(answers)
        self.forms = []

    async def __call__(self, context, form):
        self.forms.append(form)
        action, content = self.answers.pop(0)
        return mcp_types.ElicitResult(action=action, content=content)


@eras
async def test_a_run_is_written_started_steered_and_finished(machine, era):
    flow = machine.process(COUNT)
    async with connect(machine, era) as call:
        listed = (await call.client.list_tools()).tools
        assert [tool.name for tool in listed] == list(TOOLS)
        assert not any("$ref" in json.dumps(tool.input_schema) for tool in listed)
        assert "ctx.task" in await call.text("process_context")
        broken = machine.process("def process(:", "broken.py")
        assert "broken.py:2" in await call.text("process_check", process=broken)

        view = await call("run_start", process=flow, inputs='{"what": "sheep"}')
        assert view["pendingEffects"][0]["prompt"] == "Count the sheep."
        for tool in ("run_next", "run_status", "task_list"):
            assert only_effect(await call(tool, wait_for_previous=True)) == only_effect(view)
        paused = await call("run_pause", reason="lunch")
        assert (paused["status"], paused["pendingEffects"]) == ("paused", [])
        assert only_effect(await call("run_resume")) == only_effect(view)

        view = await call("task_post", effectId=only_effect(view), value={"n": 3}, error="")
        view = await call("task_cancel", effectId=only_effect(view), reason="no make here")
        assert (view["status"], view["output"]) == ("completed", [3, "TaskCancelled"])
        assert (await call("run_next"))["runId"] is None

        view = await call("run_start", process=flow, inputs={"what": "goats"})
        view = await call("task_post", effectId=only_effect(view), value='{"n": 4}')
        view = await call("task_post", effectId=only_effect(view), value=None, error="it broke")
        assert view["output"] == [4, "TaskFailed"]

        await call("run_start", process=flow, inputs={"what": "cows"})
        assert (await call("run_cancel", reason="enough"))["status"] == "cancelled"


async def test_shared_work_is_listed_claimed_handed_back_and_taken(machine):
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Anyone?", queue="team"))
    """)
    async with connect(machine) as owner, connect(machine) as member:
        run_id = (await owner("run_start", process=flow))["runId"]
        [item] = (await member("task_list"))["shared"]
        assert (await member("run_next"))["pendingEffects"] == []

        effect = only_effect(await member("task_claim", effectId=item["effectId"]))
        assert "claimed" in await owner.refusal("task_claim", effectId=effect)
        await member("task_cancel", effectId=effect)
        assert "no queue" in (await member("queue_join", queue="team", leave=True))["instructions"]
        await member("queue_join", queue="team")
        assert only_effect(await member("run_next")) == effect
        await member("task_post", effectId=effect, value="me")
        assert (await owner("run_status", runId=run_id))["output"] == "me"


async def test_a_bad_call_names_its_cause_and_changes_nothing(machine):
    flow = machine.process(COUNT)
    async with connect(machine) as call, connect(machine) as other:
        for tool, arguments, cause in [
            ("run_begin", {}, "There is no tool run_begin"),
            ("run_start", {}, "`process`"),
            ("run_start", {"process": 7}, "process"),
            ("run_start", {"process": "absent.py"}, "absent.py"),
            ("run_start", {"process": "a\0b"}, "process"),
            ("run_start", {"process": flow, "inputs": {"what": 1}}, "what"),
            ("run_start", {"process": flow, "budgetUsd": -1}, "budgetUsd"),
            ("process_check", {"process": "absent.py"}, "absent.py"),
            ("run_status", {}, "has no run"),
            ("run_resume", {"runId": "absent"}, "absent"),
            ("task_claim", {"effectId": "absent"}, "absent"),
            ("task_cancel", {"effectId": ""}, "no effect"),
            ("queue_join", {"queue": " "}, "queue"),
        ]:
            assert cause in await call.refusal(tool, **arguments), (tool, arguments)
        assert machine.json("runs") == []

        view = await call("run_start", process=flow, inputs={"what": "sheep"})
        effect, before = only_effect(view), machine.events(view["runId"])
        for who, tool, arguments, cause in [
            (call, "task_post", {"value": 1}, "effectId"),
            (call, "task_post", {"effectId": effect}, "value"),
            (call, "task_post", {"effectId": effect, "value": {"n": "x"}}, "n"),
            (call, "task_post", {"effectId": effect, "value": {"n": 1}, "error": "x"}, "error"),
            (call, "run_start", {"process": flow, "inputs": {"what": "x"}}, "already has"),
            (other, "task_post", {"effectId": effect, "value": {"n": 1}}, "another session"),
            (other, "task_cancel", {"effectId": effect}, "another session"),
        ]:
            assert cause in await who.refusal(tool, **arguments), (tool, arguments)
        assert machine.events(view["runId"]) == before


async def test_a_dispatched_agent_is_offered_no_tools(machine):
    async with connect(machine, env={"CRECHE_DISPATCHED": "1"}) as call:
        assert (await call.client.list_tools()).tools == []
        assert "Give your answer as usual" in await call.refusal("run_next")


@eras
async def test_the_person_approves_and_rejects_in_the_hosts_dialog(machine, era):
    person = Person(
        ("accept", {"decision": "approve: eu"}),
        ("accept", {"decision": "reject", "feedback": "not yet"}),
    )
    async with connect(machine, era, elicitation_callback=person) as call:
        view = await call("run_start", process=machine.process(GATED))
    assert view["output"] == [[True, "eu", None], [False, None, "not yet"]]
    assert [form.message for form in person.forms] == ["Deploy?", "Announce?"]
    choices = [form.requested_schema["properties"]["decision"]["enum"] for form in person.forms]
    assert choices == [["approve: eu", "approve: us", "reject"], ["approve", "reject"]]
    answers = machine.events(view["runId"], "effect_resolved")
    assert [answer["channel"] for answer in answers] == ["elicitation"] * 2


@eras
async def test_a_dismissed_dialog_is_no_answer_and_the_model_cannot_give_one(machine, era):
    person = Person(("cancel", None), ("decline", None), ("accept", {}))
    async with connect(machine, era, elicitation_callback=person) as call:
        for asked in (1, 2, 3):
            run_id = (await call("run_start", process=machine.process(GATED)))["runId"]
            view = await call("run_next")
            assert (view["status"], view["pendingEffects"]) == ("waiting", [])
            assert len(person.forms) == asked
            question = only_effect(machine.json("show", run_id))
            assert f"creche approve {question}" in view["instructions"]
            answer = {"approved": True, "option": "eu"}
            assert "person" in await call.refusal("task_post", effectId=question, value=answer)
            await call("run_cancel")
