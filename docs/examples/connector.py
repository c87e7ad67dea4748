"""A host made of you: it prints each agent task, and posts the line that you type.

Usage: python connector.py URL TOKEN PROCESS
"""

import itertools
import json
import os
import sys
import uuid

import trio
from trio_websocket import open_websocket_url


async def main(url, token, process):
    caller = {"sessionId": str(uuid.uuid4()), "workspace": os.getcwd(), "env": dict(os.environ)}
    headers = [("Authorization", f"Bearer {token}")]
    numbers = itertools.count(1)
    async with open_websocket_url(f"{url}/v1", extra_headers=headers) as socket:

        async def ask(kind, **fields):
            request = {"type": kind, "caller": caller, **fields}
            await socket.send_message(json.dumps({"id": next(numbers), "request": request}))
            reply = json.loads(await socket.get_message())
            if reply["type"] == "error":
                sys.exit(reply["error"]["message"])
            return reply["value"]

        view = await ask("start", process=process)
        while view["status"] == "running" or view["pendingEffects"]:
            for task in view["pendingEffects"]:
                answer = await trio.to_thread.run_sync(input, f"{task['prompt']}\n> ")
                await ask("post", effectId=task["effectId"], value=answer)
            view = await ask("next", runId=view["runId"], waitS=60)
        print(view["status"], view["output"] or view["error"] or view["waitingFor"])


trio.run(main, *sys.argv[1:])
