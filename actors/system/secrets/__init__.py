"""Knows secrets, and hides them. A run's are those of `ExecContext.secrets`."""

from creche.actors.system.secrets.hiding import HIDDEN, Found, Secrets

__all__ = ["HIDDEN", "Found", "Secrets"]
