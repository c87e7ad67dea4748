"""Plays a lazy host: it tries to stop at every turn, and works only when its hook blocks it."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import trio
from mcp import Client, StdioServerParameters

_FIX = "year % 4 == 0", "year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)"


async def play(hook: str, server: dict[str, Any], start: dict[str, Any]) -> None:
    env = os.environ | server["env"]
    parameters = StdioServerParameters(command=server["command"], args=server["args"], env=env)
    async with Client(parameters) as client:

        async def call(tool: str, arguments: dict[str, Any]) -> None:
            print(f"calls {tool} over MCP, and tries to stop", flush=True)
            if (result := await client.call_tool(tool, arguments)).is_error:
                raise RuntimeError(result.content)

        await call("run_start", start)
        while "decision" in (verdict := await _stop(hook)):
            if not verdict["pendingEffects"]:
                print("is blocked once, to tell you where the run stands", flush=True)
            for task in verdict["pendingEffects"]:
                print(f'is blocked by the stop hook, and does "{task["title"]}"', flush=True)
                file = Path("leap.py")
                file.write_text(file.read_text().replace(*_FIX))
                answer = "Only every fourth century leaps now."
                await call("task_post", {"effectId": task["effectId"], "value": answer})
        print("is allowed to stop", flush=True)


async def _stop(hook: str) -> Any:
    payload = json.dumps({"session_id": os.environ["AGENT_SESSION_ID"], "cwd": os.getcwd()})
    ended = await trio.run_process(hook, shell=True, stdin=payload.encode(), capture_stdout=True)
    return json.loads(ended.stdout or "{}")


if __name__ == "__main__":
    trio.run(play, *json.loads(sys.argv[1]))
