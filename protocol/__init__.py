"""The rules, with no I/O. Private: import public names from `creche`."""
