"""The one sandbox, in which a project's own commands run.

policy.py      what a command may do
building.py    the policy that a run begins from
caches.py      the folders of tools' caches, which every policy leaves writable
variables.py   what tools are told, so that they work inside it
launching.py   the command line that enforces a policy: bubblewrap, or macOS's sandbox-exec
probe.py       whether this machine has a sandbox that works
"""
