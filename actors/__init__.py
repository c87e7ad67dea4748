"""The supervision tree and its stores. Private: import public names from `creche`."""
