"""Manifests and lock files: what they declare, and which edits to them and to the work are kept."""

import pytest

from creche.actors.workspace.guard.manifests import with_dependencies
from creche.protocol.guard.addresses import new_hosts, without_own_addresses
from creche.protocol.guard.dependencies import declared_in, new_in
from creche.protocol.guard.package_files import is_derived_from, is_lock_file
from creche.protocol.guard.tidying import is_tidying

MANIFESTS = {
    "pyproject.toml": """
        [project]
        dependencies = ["six>=1.16"]
        optional-dependencies = {cli = ["click"]}
        [dependency-groups]
        dev = ["ruff", {include-group = "docs"}]
        [tool.poetry.group.test.dependencies]
        idna = {version = "^3", optional = true}
        numpy = [{version = "1", python = "<3.9"}, {version = "2", python = ">=3.9"}]
    """,
    "requirements/dev.txt": "-r base.txt\nsix==1.16 \\\n  --hash=sha256:0\n-e ./tax # Ours\n",
    "setup.py": "setup(install_requires=['six[all]>=1', \"idna\"], name='shop')",
    "setup.cfg": "[options]\ninstall_requires =\n  six>=1\n",
    "package.json": '{"dependencies": {"ms": "^2"}, "devDependencies": {"@a/b": "workspace:*"}}',
    "go.mod": "module a\nrequire a.test/b v1.0.0\nrequire (\n\ta.test/c v2.1.0\n"
    "\ta.test/d v1.0.0 // indirect\n)\nexclude a.test/e v1.0.0\n",
    "Cargo.toml": '[dependencies]\nitoa = "1"\n[target.x.dev-dependencies.tax]\npath = "tax"\n',
}
DECLARED = {
    "pyproject.toml": {
        "six": ">=1.16",
        "click": "",
        "ruff": "",
        "idna": "version=^3",
        "numpy": "version=1 or version=2",
    },
    "requirements/dev.txt": {"six": "==1.16", "./tax": ""},
    "setup.py": {"six": "[all]>=1", "idna": ""},
    "setup.cfg": {"six": ">=1"},
    "package.json": {"ms": "^2", "@a/b": "workspace:*"},
    "go.mod": {"a.test/b": "v1.0.0", "a.test/c": "v2.1.0"},
    "Cargo.toml": {"itoa": "1", "tax": "path=tax"},
}


@pytest.mark.parametrize("path", MANIFESTS)
def test_a_manifest_is_read_however_it_was_saved(path):
    text = MANIFESTS[path]
    assert declared_in(path, text) == DECLARED[path]
    assert declared_in(path, "\ufeff" + text.replace("\n", "\r\n")) == DECLARED[path]


@pytest.mark.parametrize("path", ["package.json", "Cargo.toml", "setup.cfg"])
def test_a_manifest_with_conflict_markers_declares_nothing(path):
    assert declared_in(path, f"<<<<<<< ours\n{MANIFESTS[path]}") == {}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("package.json", '{"wireit": {"test": {"dependencies": ["build"]}}}'),
        ("pyproject.toml", '[tool.setuptools.dynamic]\ndependencies = {file = ["base.txt"]}'),
        ("pyproject.toml", '[tool.hatch.envs.docs]\ndependencies = ["mkdocs"]'),
        ("Cargo.toml", '[package.metadata.deb.dependencies]\nlibc = "2"'),
    ],
)
def test_another_tools_table_in_a_manifest_has_none_of_its_dependencies(path, text):
    assert declared_in(path, text) == {}


def test_another_version_or_source_of_a_dependency_is_new_too():
    old = {"kept": "1", "gone": "1", "ms": "^2", "six": ""}
    new = {"kept": "1", "ms": "github:other/ms", "six": ">=1", "idna": ""}
    assert list(new_in(old, new)) == [
        "ms github:other/ms, which was ^2",
        "six >=1, which was any version",
        "idna",
    ]


def test_a_lock_file_follows_the_manifests_of_its_own_tool_and_folder():
    assert is_derived_from("pnpm-lock.yaml", ["packages/a/package.json"])
    assert not is_derived_from("web/pnpm-lock.yaml", ["package.json", "website/package.json"])
    assert not is_derived_from("uv.lock", ["package.json"])
    assert is_derived_from("requirements.txt", ["requirements.in"])
    assert is_derived_from("go.mod", ["go.mod"]) and not is_lock_file("go.mod")


def test_the_old_tests_get_a_manifest_that_only_adds_a_dependency_byte_for_byte():
    old = b'{\n\t"dependencies": {},\n\t"scripts": {"test": "jest"}\n}'
    new = old.replace(b"{}", b'{"ms": "2"}')
    assert with_dependencies("package.json", old, new) == new
    assert b"jest" in with_dependencies("package.json", old, new.replace(b"jest", b"true"))


def uv_lock(index, files, *names):
    entry = 'source = {{ registry = "{}" }}\n{{ url = "{}/{name}/{name}-1.whl", hash = "0" }}\n'
    return "".join(entry.format(index, files, name=name) for name in names)


def test_a_mirrors_address_becomes_the_one_that_the_project_had():
    public = ("https://index.test/simple", "https://files.test/packages")
    mirror = ("https://me:pw@mirror.test/api/+simple/", "https://mirror.test/api/packages")
    new = uv_lock(*mirror, "idna", "six")

    shared = without_own_addresses(uv_lock(*public, "six"), new, {"mirror.test"})

    assert shared == uv_lock(*public, "idna", "six")


def test_a_mirror_that_is_laid_out_otherwise_changes_no_old_line_and_no_address_is_made_up():
    old = (
        'source = { registry = "https://index.test/simple" }\n'
        'sdist = { url = "https://files.test/1a/six-1.tar.gz", hash = "1", size = 1 }\n'
        '{ url = "https://files.test/2b/six-1.whl", hash = "2", size = 2 },\n'
    )
    mirrored = (
        'source = { registry = "https://mirror.test/simple" }\n'
        'sdist = { url = "https://mirror.test/six/six-1.tar.gz", hash = "1" }\n'
        '{ url = "https://mirror.test/six/six-1.whl", hash = "2" },\n'
    )
    added = '{ url = "https://mirror.test/idna/idna-1.whl", hash = "3" },\n'

    new = mirrored + added

    for earlier in (old, old + added):  # The second is what the next ticket begins with.
        assert without_own_addresses(earlier, new, new_hosts(earlier, new)) == old + added


def test_npm_is_left_to_find_a_package_that_came_from_ones_own_registry():
    kept = '  "resolved": "https://registry.test/a/-/a-1.tgz",\n'
    own = '  "resolved": "https://mirror.test/npm/b/-/b-1.tgz",\n'
    assert without_own_addresses(kept, kept + own, {"mirror.test"}) == kept


def test_a_password_is_taken_out_of_an_address_that_stays():
    new = 'git = "https://me:pw@git.test/a.git"'
    assert without_own_addresses("", new, ()) == 'git = "https://git.test/a.git"'


@pytest.mark.parametrize(
    ("path", "old", "new", "is_kept"),
    [
        ("app.py", "x = dict()", "x = {}", True),
        ("tests/test_a.py", "import b, a\nf('x',\n)", 'import a\n\nf("x")\n', True),
        ("tests/test_a.py", "assert f() == [1, 2]", "assert f() == [2, 1]", False),
        ("tests/__snapshots__/a.js.snap", "a  b", "a b", False),
        ("tests/fixtures/out.py", "a  = 1", "a = 1", False),
        ("tests/out.txt", "a ", "a", False),
        ("README.md", "Words. ", "Words.\n", True),
        ("coverage.json", "90", "80", False),
    ],
)
def test_only_layout_may_be_mended_in_a_test_or_in_data(path, old, new, is_kept):
    assert is_tidying(path, old, new, is_protected=path.startswith("tests/")) == is_kept
