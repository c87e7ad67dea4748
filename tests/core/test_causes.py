"""A failed installer's cause is found wherever in its output it stands."""

import pytest

from creche.protocol.base.causes import cause_in
from creche.protocol.base.text import end_of_output

LOG = "".join(f"copying src/module_{n}.py\n" for n in range(300))
USAGE = "".join(f"npm error   --option-{n}\n" for n in range(300))
WARNINGS = "warning: a missing prototype\n" * 300
VERSIONS = ", ".join(f"1.{n}" for n in range(3000))


@pytest.mark.parametrize(
    ("stdout", "stderr", "cause"),
    [
        (LOG, f"{LOG}npm error Missing: ms@2 from lock file\n{USAGE}", "Missing: ms@2"),
        ("", f"{LOG}thread 'main' panicked at build.rs:\nno openssl\n{LOG}", "no openssl"),
        (f"{LOG}The conflict is caused by:\n  a needs b<2\n{LOG}", "ERROR: No", "a needs b<2"),
        ("", f"{WARNINGS}\x1b[31mRuntimeError\x1b[0m: no libpq\n{WARNINGS}", "Error: no libpq"),
        ("", f"No version of boto3==99 (from versions: {VERSIONS})", "boto3==99"),
        (f"THE FILE IS DAMAGED\n{LOG}", "", "DAMAGED"),
    ],
    ids=["before usage", "in a log", "in stdout", "among warnings", "in a long line", "first"],
)
def test_the_cause_is_kept(stdout, stderr, cause):
    said = cause_in([stdout, stderr], 2000)
    assert cause in said and "`creche logs`" in said and len(said) < 2200


def test_short_output_is_whole():
    assert cause_in([LOG[:1000], "It broke.\n"], 2000) == f"{LOG[:1000]}\nIt broke."


@pytest.mark.parametrize(
    "read", [lambda text: cause_in([text], 500), lambda text: end_of_output("", text, 500)]
)
def test_colours_and_a_spinners_frames_are_left_out(read):
    erase = "\x1b[1G\x1b[2K\x1b[1A\x1b[1G\x1b[2K"
    frames = "".join(f"{mark} Running\n  {mark} prettier{erase}" for mark in "|/-" * 50)
    output = f"Begun\n\x1b[?25l{frames}√ Running\n\x1b[?25h\x1b[31mtype may not be empty\x1b[39m\n"
    assert read(output) == "Begun\n√ Running\ntype may not be empty"
