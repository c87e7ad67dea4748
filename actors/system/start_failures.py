"""Why a program was not started, when the machine is at fault and not the program."""

from creche.actors.system.marks import SHORTAGES, LockHeld
from creche.protocol.base.errors import OwnFailure, PassingFailure


def own_failure(error: OSError) -> OwnFailure:
    """The failure with its remedy. It is a PassingFailure if another try may succeed."""
    if isinstance(error, ConnectionError):
        return PassingFailure(
            "the guardian, which starts Creche's programs, is down; restart Creche"
        )
    if isinstance(error, LockHeld):
        return PassingFailure(
            f"another supervisor holds {error.filename}; stop it, or let it finish"
        )
    if error.errno in SHORTAGES:
        return PassingFailure(SHORTAGES[error.errno])
    where = f"{error.filename}: " if error.filename else ""
    cause = f"{where}{error.strerror}"
    return OwnFailure(f"no program can be started ({cause}); put that right, or restart Creche")
