"""Takes docs/dashboard.png: `python -m tests.dashboard.screenshot`.

The daemon, the runs and the page are real. The agents are stand-ins that print a script.
"""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.dashboard.browser import chromium
from tests.machine import Machine

STAND_IN = """#!/usr/bin/env python
import json, sys, time
from pathlib import Path

said = sys.stdin.readline()
script = json.loads(Path(sys.argv[0] + ".json").read_text())
for line in next(lines for prompt, lines in script.items() if prompt in said):
    print(json.dumps(line), flush=True) if isinstance(line, dict) else time.sleep(line)
"""
PLAN = "Plan rate limiting for the public API."
LIMITER = "Implement the token bucket in api/limits.py."
DOCS = "Document the limits and the Retry-After header."
BUGS, SECURITY = "Review the diff for bugs.", "Review the diff for ways around the limit."
LOAD = "Write a load test that proves the limit holds across workers."
FIX = "Fix the failing tests."
QUESTION = (
    "Ship rate limiting to staging?\n"
    "Both reviewers approve, and 214 tests pass. Codex notes that a burst of 100 may be low "
    "for the bulk import endpoint."
)
SHIP = f"""
async def review(inputs, ctx):
    await ctx.parallel(
        ctx.task(Agent({BUGS!r}, title="Review for bugs", adapter="codex")),
        ctx.task(Agent({SECURITY!r}, title="Review for security", adapter="gemini-cli")),
    )

async def process(inputs, ctx):
    await ctx.task(Agent({PLAN!r}, title="Plan the change", adapter="claude-code"))
    await ctx.parallel(
        ctx.task(Agent({LIMITER!r}, title="Implement the limiter", adapter="claude-code")),
        ctx.task(Agent({DOCS!r}, title="Document the limits", adapter="codex")),
    )
    await ctx.task(Shell("sleep 4", title="pytest -q", external=True))
    await ctx.subprocess(review)
    await ctx.parallel(
        ctx.task(Agent({LOAD!r}, title="Write a load test", adapter="claude-code")),
        ctx.breakpoint({QUESTION!r}, by="person"),
    )
"""
OTHER = """
async def process(inputs, ctx):
    await ctx.task(Agent({!r}, adapter={!r}))
    {}
"""
OTHERS = [
    ("docs-site", "each", "Check every link", DOCS, "codex", "ctx.warn('Two pages failed.')"),
    ("storefront", "best-of", "Speed up the search", LIMITER, "claude-code", ""),
    (
        "billing",
        "until",
        "Fix the VAT rounding",
        FIX,
        "claude-code",
        "raise TaskFailed('The tests still fail.')",
    ),
    ("storefront", "review", "Review the checkout", BUGS, "codex", ""),
    ("billing", "ship", "Export invoices as CSV", PLAN, "claude-code", ""),
    (
        "mobile-app",
        "until",
        "Fix the flaky login test",
        FIX,
        "claude-code",
        "await ctx.step(__import__('time').sleep, 600)",
    ),
]


def claude(*blocks, role="assistant"):
    return {"type": role, "message": {"model": "claude-opus-5-6", "content": list(blocks)}}


def claude_call(name, given, result):
    yield claude({"type": "tool_use", "name": name, "input": given})
    yield claude({"type": "tool_result", "content": result}, role="user")


def claude_job(seconds, usd, read, written):
    usage = {"claude-opus-5-6": {"inputTokens": read, "outputTokens": written}}
    end = {"type": "result", "result": "Done.", "total_cost_usd": usd, "modelUsage": usage}
    return [seconds, end]


def codex_job(seconds, read, written):
    answer = {"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}}
    usage = {"input_tokens": read, "output_tokens": written}
    return [seconds, answer, {"type": "turn.completed", "usage": usage}]


SCRIPTS = {
    "claude": {
        PLAN: claude_job(11, 0.21, 48_200, 1_900),
        LIMITER: claude_job(24, 0.87, 196_400, 7_300),
        FIX: claude_job(5, 0.34, 71_000, 2_100),
        LOAD: [
            claude({"type": "text", "text": "The bucket is in Redis, so I need several workers."}),
            *claude_call("Write", {"file_path": "tests/test_load.py"}, "Wrote 58 lines."),
            *claude_call("Bash", {"command": "pytest -q tests/test_load.py"}, "3 passed in 4.12s"),
            12,
            claude({"type": "text", "text": "It holds with 4 workers. Now trying a restart."}),
            600,
        ],
    },
    "codex": {DOCS: codex_job(14, 61_000, 2_400), BUGS: codex_job(15, 118_000, 3_100)},
    "gemini": {
        SECURITY: [
            10,
            {"type": "message", "role": "assistant", "content": "Done."},
            {
                "type": "result",
                "status": "success",
                "stats": {"input_tokens": 84_000, "output_tokens": 1_200},
            },
        ]
    },
}


@contextlib.contextmanager
def scene():
    """The dashboard's page, once the run has reached its question."""
    with tempfile.TemporaryDirectory() as root, contextlib.closing(Machine(Path(root))) as machine:
        for program, script in SCRIPTS.items():
            (machine.bin / program).write_text(STAND_IN)
            (machine.bin / program).chmod(0o700)
            (machine.bin / f"{program}.json").write_text(json.dumps(script))
        machine.configure("""
            [agents.claude-code]
            concurrency = 8
            [prices]
            codex = { input = 1.25, output = 10 }
            gemini-cli = { input = 1.25, output = 10 }
        """)
        runs = [(*names, OTHER.format(task, agent, end)) for *names, task, agent, end in OTHERS]
        for folder, name, goal, text in [*runs, ("public-api", "ship", "Add rate limiting", SHIP)]:
            machine.project = machine.root / folder
            file = machine.process(text, f"{name}.py")
            subprocess.run(["git", "init", "-q", machine.project], env=machine.env, check=True)
            options = ("--session", folder + name, "--budget-usd", "5", "-i", f"goal={goal}")
            run = machine.json("start", file, *options)
        with chromium(root) as browser:
            size = {"width": 1360, "height": 1130}
            page = browser.new_page(viewport=size, device_scale_factor=2, locale="en-GB")
            page.context.grant_permissions(["notifications"])
            page.goto(f"{machine.json('ui')['url']}&run={run['runId']}")
            expect(page.get_by_role("log")).to_contain_text("Now trying", timeout=200_000)
            yield page


if __name__ == "__main__":
    with scene() as page:
        page.screenshot(path=Path(__file__).parents[2] / "docs" / "dashboard.png")
