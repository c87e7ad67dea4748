"""The tools that Creche serves at `edit`, to an agent that has no sandbox of its own.

    agent ──stdio──> relay.py ──socket──> server.py ──> commands.py ──> the sandbox
    └─ its own process ─────┘             └─ the dispatch ────────┘

The agent's own shell stays denied, so one that ignores these tools runs nothing at all.

adapter.py    which tools a launch gets
server.py     as much of MCP as serving them takes
commands.py   `bash`, in the sandbox; and `run_check`, for where there is none
files.py      `delete_file` and `rename_file`, for an agent that gets no `bash`
denials.py    the commands that a person has denied in the agent's own settings
"""
