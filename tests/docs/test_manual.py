"""The manual's references are whole and current, and its links lead somewhere."""

import json
import re
import tomllib

import msgspec
import pytest

from creche._runtime.library import listings
from creche.actors.settings import Settings, Timeouts
from creche.protocol.wire.schema import json_schema
from tests.docs.generated import with_current_parts
from tests.docs.pages import PAGES, ROOT, blocks, require_current


def test_the_schema_is_current_and_every_request_is_listed():
    schema = json.loads(msgspec.json.encode(json_schema()))
    assert json.loads((ROOT / "docs/protocol.schema.json").read_text()) == schema, (
        "run `creche schema`"
    )
    assert not [
        kind
        for kind in schema["answers"]
        if f"`{kind}`" not in (ROOT / "docs/reference/protocol.md").read_text()
    ]


@pytest.mark.parametrize("page", ["docs/reference/commands.md", "docs/reference/built-ins.md"])
def test_what_is_generated_is_current(page, tmp_path):
    require_current(page, with_current_parts((ROOT / page).read_text(), str(tmp_path)))


def test_every_built_in_has_its_inputs_in_the_reference(tmp_path):
    page = (ROOT / "docs/reference/built-ins.md").read_text()
    documented = re.findall("<!-- generated: inputs of (.*) -->", page)
    assert sorted(documented) == sorted(listing.name for listing in listings(str(tmp_path)))


def test_every_setting_is_documented():
    example = tomllib.loads(blocks("docs/reference/configuration.md", "toml")[0])
    assert example.keys() == set(Settings.__struct_fields__)
    assert example["timeouts"] == msgspec.structs.asdict(Timeouts())
    assert msgspec.convert(example, Settings).worker_memory_mib == Settings().worker_memory_mib


def prose(page):
    """Without its blocks of code, in which nothing is a link or a heading."""
    return re.sub(r"(?ms)^(```+).*?^\1$", "", page.read_text())


def links(page):
    """Each as a file and an anchor."""
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / target).resolve() if target else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert not set(others) - {file for file, _ in links(readme)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:app|actors|hosts|protocol|bench)/[\w/.-]*)`", prose(page))
    assert [path for path in named if not (ROOT / path).exists()] == []
