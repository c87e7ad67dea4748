"""The reader notices when a guide no longer shows what happens."""

import pytest

from tests.docs.reader import Reader

GUIDE = """\
```text file=note
{}
```

```console
$ cat note
{}
```
"""


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.delenv("REWRITE_MANUAL", raising=False)
    return tmp_path / "guide.md"


def test_other_output_fails_until_the_page_is_rewritten(machine, page, monkeypatch):
    page.write_text(GUIDE.format("2 passed", "1 passed"))
    with pytest.raises(pytest.fail.Exception, match="REWRITE_MANUAL=1"):
        Reader(machine).follow(page)

    monkeypatch.setenv("REWRITE_MANUAL", "1")
    Reader(machine).follow(page)

    assert page.read_text() == GUIDE.format("2 passed", "2 passed")


def test_other_ids_and_times_are_no_difference(machine, page):
    page.write_text(GUIDE.format("0123456789ab took 1 min 5 s", "3fa91c07b2e4 took 0.4 s"))
    Reader(machine).follow(page)


def test_another_git_is_no_difference(machine, page):
    page.write_text(GUIDE.format("git: it is version 2.51.0", "git: it is version 2.39.5"))
    Reader(machine).follow(page)


def test_a_command_follows_the_effect_that_was_offered(machine, page, monkeypatch):
    monkeypatch.setenv("REWRITE_MANUAL", "1")
    offer = "Answer with `creche approve 3fa91c07b2e4-{}`."
    typed = "```console\n$ true 3fa91c07b2e4-{}\n```\n"
    page.write_text(GUIDE.format(offer.format(7), offer.format(5)) + typed.format(5))

    Reader(machine).follow(page)

    assert page.read_text().endswith(typed.format(7))


def test_a_command_that_fails_is_never_printed_as_output(machine, page, monkeypatch):
    monkeypatch.setenv("REWRITE_MANUAL", "1")
    page.write_text("```console\n$ cat nothing\n```\n")
    with pytest.raises(AssertionError, match="No such file"):
        Reader(machine).follow(page)
