"""The parts from which each agent's `install.py` says what Creche adds to its settings.

Begin with `setup.py`. The commands that carry this out are in `hosts/install/`.
"""
