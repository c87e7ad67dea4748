"""An author works in rounds until no gate objects.

    work = Work(ctx, Agent("Add a --verbose flag."), rounds=3)
    await work.satisfy([Clean(), Passes("pytest -q"), Reviewed()])

A run stores this package with its own code, so a later release cannot change what an unfinished
run asks for. It must therefore import nothing of Creche but the public names.
"""

from creche.work.account import Account
from creche.work.baseline import Baseline
from creche.work.clean import Clean
from creche.work.described import Described
from creche.work.doubts import Shared
from creche.work.fixed import Fixed
from creche.work.hooked import Hooked
from creche.work.landing import land
from creche.work.loop import Gate, Objection, Work
from creche.work.passes import Passes
from creche.work.review import Review, Reviewed
from creche.work.up_to_date import UpToDate

__all__ = [
    "Account",
    "Baseline",
    "Clean",
    "Described",
    "Fixed",
    "Gate",
    "Hooked",
    "Objection",
    "Passes",
    "Review",
    "Reviewed",
    "Shared",
    "UpToDate",
    "Work",
    "land",
]
