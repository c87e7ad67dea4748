"""The commands `creche install`, `uninstall` and `doctor`, which are the same for every agent.

What they put into one agent's settings is in that agent's folder: `hosts/agents/NAME/install.py`.
"""
