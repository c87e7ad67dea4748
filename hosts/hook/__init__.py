"""A host's hooks: the installed script, and what its payloads mean."""
