"""Properties of the settings editor, over seeded files that are laid out in every way."""

import json
import random
import tomllib

import pytest

from creche.hosts.agents.base import jsonc
from creche.hosts.agents.base.install import settings_file
from creche.hosts.agents.base.install.additions import Default, HookGroups, OwnEntry, Rules
from creche.hosts.agents.base.install.draft import SettingsDraft
from creche.hosts.agents.base.install.launcher import RELAY_NAME
from creche.protocol.base.errors import CrecheError

SEEDS = range(150)
SERVER = {"command": "creche", "args": ["mcp"], "tools": {"status": {"mode": "approve"}}}
OUR_GROUP = {"hooks": [{"command": RELAY_NAME}]}
THEIR_GROUP = {"hooks": [{"command": "say done // really"}]}


def additions(file):
    server = OwnEntry(file, ("servers", "creche"), SERVER)
    if file.suffix == ".toml":
        return [server, Default(file, ("grace",), 30)]
    rules = Rules(file, ("permissions", "allow"), ["ours-1", "ours-2"])
    return [server, Default(file, ("grace",), 30), rules, HookGroups(file, {"Stop": OUR_GROUP})]


class Settings:
    """A file that is only ever in a draft."""

    def __init__(self, file, text):
        self.file = file
        self.draft = SettingsDraft()
        self.draft.write(file, text)
        self.preserved = set()

    @property
    def text(self):
        return self.draft.read(self.file)

    @property
    def value(self):
        return self.draft.document(self.file).get(())

    def install(self):
        for addition in additions(self.file):
            self.preserved.update(addition.preexisting(self.draft))
        for addition in additions(self.file):
            addition.add(self.draft)

    def uninstall(self):
        for addition in additions(self.file):
            addition.remove(self.draft, self.preserved)


class Person:
    """Writes settings in a manner of their own, and remembers their comments."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.comments = []
        self.newlines = self.random.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
        self.bom = self.random.choice(["", "\ufeff"])
        self.chattiness = self.random.choice([0, 0.1, 0.5])

    def some(self, items):
        return self.random.sample(items, self.random.randint(0, len(items)))

    def newline(self):
        return self.random.choice(self.newlines)

    def comment(self, form):
        words = self.random.choice(["é", '"x": 1,', "it's }", "] // #", '"', "wide  "])
        self.comments.append(form.format(f"<{len(self.comments)}> {words}"))
        return self.comments[-1]

    def json_value(self):
        servers = dict(self.some([("mine", {"url": "http://h/*x*/"}), ("other", {})]))
        hooks = dict(self.some([("Stop", self.some([THEIR_GROUP])), ("Start", [THEIR_GROUP])]))
        permissions = dict(self.some([("allow", self.some(["a,]", "b"])), ("deny", [])]))
        members = {"servers": servers, "hooks": hooks, "permissions": permissions, "grace": 5}
        return dict(self.some([*members.items(), ("theme", "dark")]))

    def json_gap(self):
        gap = self.random.choice(["", "", " ", "\t", self.newline(), self.newline() * 2 + "   "])
        if self.random.random() >= self.chattiness:
            return gap
        if self.random.random() < 0.5:
            return gap + self.comment("// {}") + self.newline() + self.json_gap()
        return gap + self.comment(f"/* {{}}{self.random.choice([' ', self.newline()])}*/")

    def json_text(self, value):
        if isinstance(value, dict):
            members = [f"{self.json_text(key)}:{self.json_text(v)}" for key, v in value.items()]
            text = "{" + (",".join(members) or self.json_gap()) + "}"
        elif isinstance(value, list):
            text = "[" + (",".join(map(self.json_text, value)) or self.json_gap()) + "]"
        else:
            text = json.dumps(value)
        return self.json_gap() + text + self.json_gap()

    def toml_text(self):
        keys = ['model = "a # b"', "limit = nan", 'note = """\n[servers.creche]\n# no\n"""']
        tables = ["[servers.mine]\nargs = [\n  'x',\n]", "[[rules]]\nid = 1", "[ tui ]"]
        lines = []
        for block in self.some(keys) + self.some(tables):
            lines += self.some(["", self.comment("# {}")])
            lines.append(block + self.random.choice(["", self.comment("  # {}")]))
        text = "".join(line + self.newline() for line in "\n".join(lines).split("\n"))
        return self.random.choice([text, text.rstrip("\r\n")])


@pytest.mark.parametrize("name", ["settings.json", "config.toml"])
def test_install_and_then_uninstall_gives_the_same_bytes(tmp_path, name):
    for seed in SEEDS:
        person = Person(seed)
        is_json = name.endswith("json")
        text = person.json_text(person.json_value()) if is_json else person.toml_text()
        settings = Settings(tmp_path / name, person.bom + text)
        settings.install()
        assert settings.value["servers"]["creche"] == SERVER, seed
        if person.newlines == ["\r\n"] and "\n" in text:
            assert "\n" not in settings.text.replace("\r\n", ""), seed
        settings.uninstall()
        assert settings.text == person.bom + text, seed


def test_all_that_a_person_adds_after_install_outlasts_uninstall(tmp_path):
    for seed in SEEDS:
        person = Person(seed)
        theirs = person.json_value()
        settings = Settings(tmp_path / "settings.json", json.dumps(theirs))
        settings.install()
        installed = settings.value
        for value in (theirs, installed):
            value["later"] = True
            if seed % 2:
                value.setdefault("servers", {})["later"] = {"command": "x"}
                value.setdefault("permissions", {}).setdefault("allow", []).append("later")
                value.setdefault("hooks", {}).setdefault("Stop", []).append(THEIR_GROUP)
        shuffled = dict(person.random.sample(list(installed.items()), len(installed)))
        settings.draft.write(settings.file, person.bom + person.json_text(shuffled))
        settings.uninstall()
        assert settings.value == theirs, seed
        assert len(jsonc.comments(settings.text)) == len(person.comments), seed
        assert all(comment in settings.text for comment in person.comments), seed


def test_comments_on_any_line_of_a_toml_file_outlast_uninstall(tmp_path):
    for seed in SEEDS[:50]:
        person = Person(seed)
        settings = Settings(tmp_path / "config.toml", 'model = "a"\n[tui]\nwide = true\n')
        settings.install()
        lines = []
        for line in [*settings.text.splitlines(), "[servers.later]", "id = 1"]:
            if person.random.random() < 0.3:
                lines.append(person.comment("# {}"))
            lines.append(line + person.comment(" # {}") if person.random.random() < 0.3 else line)
        settings.draft.write(settings.file, "".join(line + person.newline() for line in lines))
        settings.uninstall()
        theirs = {"model": "a", "tui": {"wide": True}, "servers": {"later": {"id": 1}}}
        assert tomllib.loads(settings.text) == theirs, seed
        assert all(comment.strip() in settings.text for comment in person.comments), seed


def test_an_entry_is_not_joined_to_the_comment_above_ours(tmp_path):
    text = '{"servers": {\n  // Added.\n  "creche": {}, "mine": 1\n}}'
    settings = Settings(tmp_path / "settings.json", text)
    settings.uninstall()
    assert settings.value == {"servers": {"mine": 1}}


def test_a_key_that_ours_had_hidden_counts_again(tmp_path):
    settings = Settings(tmp_path / "a.json", '{"servers": {"mine": 1}, "servers": {"creche": {}}}')
    settings.uninstall()
    assert settings.text == '{"servers": {"mine": 1}}'


@pytest.mark.parametrize("text", ["", "\n", "\ufeff", "// Not {} yet.\r\n"])
def test_a_file_with_no_value_is_left_with_none(tmp_path, text):
    settings = Settings(tmp_path / "settings.json", text)
    settings.install()
    settings.uninstall()
    assert settings.text == text


def test_a_file_that_is_one_comment_keeps_it(tmp_path):
    settings = Settings(tmp_path / "settings.json", "// Nothing yet.")
    settings.install()
    assert settings.text.startswith("// Nothing yet.\n{")


@pytest.mark.parametrize(
    "text", ['{"a": [1, /* Last. */ ]}', '{"servers": {"creche": {}}, // x\n}']
)
def test_a_trailing_comma_is_refused_with_its_line(tmp_path, text):
    settings = Settings(tmp_path / "settings.json", text)
    for change in (settings.install, settings.uninstall):
        with pytest.raises(CrecheError, match=r"cannot be parsed: .*line \d"):
            change()
    assert settings.text == text


def test_an_edit_that_would_change_something_else_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(settings_file, "_ends_in_comment", lambda _: False)
    text = '{"servers": {\n  // Added.\n  "creche": {}, "mine": 1\n}}'
    settings = Settings(tmp_path / "settings.json", text)
    with pytest.raises(CrecheError, match="cannot edit its `servers`"):
        settings.uninstall()
    assert settings.text == text
