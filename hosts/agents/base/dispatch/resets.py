"""When a usage limit resets, for agents that say so only in words."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# As in "resets Dec 29, 3pm (UTC)" and "try again at Dec 29th, 2026 3:33 PM".
_MOMENT = re.compile(
    rf"(?:resets|again)(?: at)? (?:(?P<month>{'|'.join(_MONTHS)}) (?P<day>\d\d?)\w*,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap])m"
    r"(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
# As in "reset after 14h2m3s", "try again in 2 hours 5 minutes" and "try again in ~120 min".
_PART = r"(\d{1,9}(?:\.\d+)?) ?(ms|[dhms])(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)?(?![a-z])"
_ROUGHLY = r"(?:~ ?|about |around |approximately )?"
_DELAY = re.compile(
    rf"(?:resets?|again|retry) (?:after|in) {_ROUGHLY}((?:{_PART},? ?(?:and )?)+)", re.IGNORECASE
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_FIXED_ZONE = re.compile(r"(?:[A-Za-z]{3,}|<.+>)([+-]?)(\d\d?)(?::(\d\d))?")  # As in JST-9.
_JUST_PAST_S = 600  # A time of day that is no longer ago than this does not mean tomorrow.


def reset_in(message: str, now: float, tz: str | None) -> float | None:
    """When `message` says that a limit resets, in seconds since the Unix epoch, and never early.

    `tz` is the agent's own TZ variable.
    """
    if delay := _DELAY.search(message):
        parts = re.findall(_PART, delay[1].lower())
        return now + sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    if not (moment := _MOMENT.search(message)):
        return None
    try:
        return _next_occurrence(moment, now, _zone(moment["zone"] or tz))
    except (ValueError, LookupError, OSError):  # There is no such day, or no such zone.
        return None


def _next_occurrence(moment: re.Match[str], now: float, zone: tzinfo) -> float | None:
    today = datetime.fromtimestamp(now, zone).date()
    days = [today + timedelta(ahead) for ahead in (-1, 0, 1)]
    if moment["month"]:
        years = [int(moment["year"])] if moment["year"] else [today.year, days[0].year + 1]
        month = _MONTHS.index(moment["month"].lower()) + 1
        days = [date(year, month, int(moment["day"])) for year in years]
    hour = int(moment["hour"]) % 12
    if moment["half"].lower() == "p":
        hour += 12
    # The later of the two, in an hour that the end of summer time repeats.
    clock = time(hour, int(moment["minute"] or 0), fold=1)
    # The seconds were left out, so only the end of that minute is safe.
    ends = (datetime.combine(day, clock, zone).timestamp() + 60 for day in days)
    return next((end for end in ends if end > now - _JUST_PAST_S), None)


def _zone(tz: str | None) -> tzinfo:
    """The time zone that a TZ variable names, or the machine's if it is unset."""
    name = "/etc/localtime" if tz is None else tz.removeprefix(":")
    if name in ("", "UTC"):
        return UTC
    if fixed := _FIXED_ZONE.fullmatch(name):
        west = timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0))
        return timezone(west if fixed[1] == "-" else -west)
    if not name.startswith("/"):
        return ZoneInfo(name)
    try:
        with open(name, "rb") as file:
            return ZoneInfo.from_file(file)
    except FileNotFoundError:
        return UTC  # As the C library has it.
