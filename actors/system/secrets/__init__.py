"""Knows secrets, and hides them. A run's are those of `ExecContext.secrets`."""

from creche.actors.system.secrets.hiding import HIDDEN, Found, Secrets
from creche.actors.system.secrets.variables import secrets_in, secrets_set_in

__all__ = ["HIDDEN", "Found", "Secrets", "secrets_in", "secrets_set_in"]
