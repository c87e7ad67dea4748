"""The same interface for trio, asyncio and plain programs, embedded or through the daemon."""

import textwrap

import pytest

import creche

FLOW = """
import creche

async def process(inputs: dict[str, int], ctx) -> tuple[int, str]:
    answer = await ctx.breakpoint("Go?", required=False)
    if not answer.approved:
        raise ValueError("refused")
    return inputs["n"] * 2, (await ctx.task(creche.Shell("printf hi"))).stdout
"""
BODY = """
run = await supervisor.start(process, {"n": 21})
await run.approve((await run.next()).pending_effects[0].effect_id)
print(await run.result(), [event["type"] async for event in run.events()][-1])
run = await supervisor.start(__file__, {"n": 1})
await run.reject(f"{run.run_id}-1")
try:
    await run.result()
except creche.RunFailed as error:
    print(error.status)
await supervisor.get("nope")
"""
MAIN = """
if __name__ == "__main__":
    import asyncio, trio
    try:
        {}
    except creche.CrecheError as error:
        print(error.code)
"""


@pytest.mark.parametrize("opener", ["open_supervisor", "connect"])
@pytest.mark.parametrize("call", ["trio.run(main)", "asyncio.run(main())", "main()"])
def test_a_program_runs_a_process(machine, opener, call):
    main = f"async def main():\n    async with creche.{opener}() as supervisor:" + textwrap.indent(
        BODY, " " * 8
    )
    if call == "main()":
        main = main.replace("async ", "").replace("await ", "")
    machine.write("program.py", FLOW + main + MAIN.format(call))
    ended = machine.run("python", "program.py")
    assert (ended.stdout, ended.stderr) == ("(42, 'hi') run_completed\nfailed\nnot_found\n", "")
    assert bool(machine.processes()) == (opener == "connect")


def test_one_supervisor_holds_a_home(machine):
    machine.json("runs")
    ended = machine.run("python", "-c", "import creche\nwith creche.open_supervisor(): pass")
    assert "Another supervisor" in ended.stderr and "creche.connect()" in ended.stderr


def test_a_process_file_loads_none_of_the_supervisor(machine):
    code = (
        "import sys; from creche import Agent, Context; print({'trio', 'click'} & {*sys.modules})"
    )
    assert machine.run("python", "-c", code).stdout == "set()\n"


@pytest.mark.parametrize("options", [{"budget_usd": "5"}, {"env": {"A": 1}}])
async def test_a_bad_argument_is_refused(tmp_path, options):
    async with creche.open_supervisor(tmp_path) as supervisor:
        with pytest.raises(creche.CrecheError, match="bad argument"):
            await supervisor.run("until", **options)
