"""Benchmarks the Creche that this Python has installed, beside its peers.

The table goes to stdout. The exit status is 1 if a row failed, and 0 if targets were only missed.
"""

import argparse
import datetime
import os
import signal
import sys
import tempfile
from pathlib import Path

import msgspec

from bench import system
from bench.chart import chart
from bench.runner import ROWS, run_row
from bench.table import table


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add, default = parser.add_argument, Path(tempfile.gettempdir(), "bench-scratch")
    add("--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS))
    add("--quick", action="store_true", help="small sizes, which only show that the rows work")
    add("--scratch", type=Path, default=default, metavar="DIR", help="use one on a real disk")
    add("--json", type=Path, metavar="FILE", help="by default, results.json in the scratch folder")
    add("--chart", type=Path, metavar="FILE", help="by default, results.svg in the scratch folder")
    options = parser.parse_args()
    (scratch := options.scratch.resolve()).mkdir(mode=0o700, parents=True, exist_ok=True)
    if scratch.stat().st_uid != os.getuid():
        parser.error(f"{scratch} belongs to another user. Give --scratch.")
    json_file = options.json or scratch / "results.json"
    chart_file = options.chart or scratch / "results.svg"
    for file in (json_file, chart_file):
        file.parent.mkdir(parents=True, exist_ok=True)

    today, hardware, versions = datetime.date.today(), system.hardware(scratch), system.versions()
    caption = f"{today}, {hardware['processor']}, {hardware['cores']} cores."
    caption += " Quick sizes, at which the targets do not apply." if options.quick else ""
    facts = {"date": today, "quick": options.quick, "hardware": hardware, "versions": versions}
    outcomes = []
    for name in options.only:
        outcomes.append(outcome := run_row(name, scratch, options.quick, versions))
        print(f"{name}: {outcome.error or 'done'} ({outcome.seconds} s)", file=sys.stderr)
        # After each row, so that an interrupted run keeps what it has measured.
        report = msgspec.json.encode(facts | {"rows": outcomes})
        json_file.write_bytes(msgspec.json.format(report) + b"\n")
        chart_file.write_text(chart(outcomes, caption), "utf-8")

    print(table(outcomes), caption, sep="\n\n")
    print(", ".join(f"{name} {version}" for name, version in versions.items()))
    print(f"JSON: {json_file}\nChart: {chart_file}")
    return any(outcome.error for outcome in outcomes)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the row ends with us.
    sys.exit(main())
