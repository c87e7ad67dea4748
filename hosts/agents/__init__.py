"""The agent CLIs, as hosts and as dispatch targets. `registry` says how to add one."""
