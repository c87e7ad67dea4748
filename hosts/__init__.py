"""Everything that faces an agent CLI or a client. Private: import public names from `creche`."""
