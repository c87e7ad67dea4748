"""What is done to a prompt or a schema before an agent gets it."""

import msgspec
import pytest

from creche.hosts.agents.base.dispatch.schemas import enforceable
from creche.hosts.agents.gemini_cli.prompt import as_plain_text
from creche.protocol.base.values import schema_of


@pytest.mark.parametrize("mention", ["@notes.txt", "@NOTES", "@src/", '@"a b"', "@/etc", "@../x"])
def test_a_mention_that_gemini_could_resolve_is_escaped(mention, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/notes.txt").touch()
    text = as_plain_text(f"See {mention}, me@example.org", str(tmp_path))
    assert text.startswith(f"See \\{mention}, me@example.org\n")


def test_other_at_signs_reach_gemini_untouched(tmp_path):
    diff = "@@ -1 +1 @@\n+@dataclass\n+c = a @ b"
    assert as_plain_text(diff, str(tmp_path)) == diff


class Finding(msgspec.Struct):
    line: int
    note: str | None


class Review(msgspec.Struct):
    findings: list[Finding]


class Partial(msgspec.Struct):
    line: int = 0


def test_every_object_of_an_enforced_schema_is_closed():
    schema = enforceable(schema_of(Review))
    assert schema["additionalProperties"] is False
    assert schema["$defs"]["Finding"]["additionalProperties"] is False


@pytest.mark.parametrize("kind", [list[int], dict[str, int], Partial])
def test_a_schema_that_an_api_would_refuse_is_not_sent(kind):
    assert enforceable(schema_of(kind)) is None
