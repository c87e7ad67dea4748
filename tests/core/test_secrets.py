"""Secrets stay out of results and logs, and ordinary words stay in. Every key here is made up."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from creche.actors.system.contexts import ExecContext
from creche.actors.system.output import Log
from creche.actors.system.secrets import Found, Secrets, secrets_set_in
from creche.protocol.base.text import shorten

RANDOM = "Zq8xW3vK7pLm2Rt9YhB4nC6dF1gJ5sA0"
HEX = "9f86d081884c7d659a2feaa0c55ad015"
UUID = "3f2b8c1e-7d4a-4e9b-b6f0-1a5c9e8d2f47"
SECRETS = [
    ("ANTHROPIC_API_KEY", "{}", f"sk-ant-api03-{RANDOM}"),
    ("OPENAI_KEY", "{}", f"sk-proj-{RANDOM}"),
    ("GITHUB_TOKEN", "{}", f"ghp_{RANDOM}"),
    ("GITLAB_PAT", "{}", f"glpat-{RANDOM}"),
    ("SLACK_BOT_TOKEN", "{}\n", f"xoxb-1234-5678-{RANDOM}"),
    ("AWS_SECRET_ACCESS_KEY", "{}", f"/{RANDOM}/k+7Qe2"),
    ("AWS_SESSION_TOKEN", "{}", f"{RANDOM}//{RANDOM}=="),
    ("COSMOS_PRIMARY_KEY", "{}", f"{RANDOM}=="),
    ("VAULT_SECRET_ID", "{}", UUID),
    ("SECRET_KEY_BASE", "{}", HEX),
    ("API_KEYS", "{}", f"{HEX},{RANDOM}"),
    ("TOKEN_FOR_DEPLOYS", "{}", HEX),
    ("ID_TOKEN", "{}", f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}"),
    ("SSH_PRIVATE_KEY", "{}", f"-----BEGIN KEY-----\n{RANDOM}\n-----END KEY-----"),
    ("npm_config__authToken", "{}", f"npm_{RANDOM}"),
    ("DB_PW", "{}", RANDOM),
    ("HASH_SALT", "{}", HEX),
    ("CHAT_WEBHOOK_URL", "{}", f"https://chat.example/api/webhooks/1/{RANDOM}"),
    ("OTLP_HEADERS", "x-api-key={}", RANDOM),
    ("PGPASSWORD", "{}", "Tr0ub4dor&3"),
    ("DB_PASS", "{}", "summer2024"),
    ("DB_PASSWORD_STAGING", "{}", "summer2024"),
    ("MYSQL_PWD", "{}", "83920174"),
    ("SMTP_PASSWORD", "{}", "qzvhxkwjpmfd"),
    ("ADMIN_PASSWORD", "{}", "pAsSwOrDs"),
    ("BACKUP_PASSPHRASE", "{}", "correct horse battery"),
    ("DEPLOY_KEY", "{}", "correct-horse-battery-staple"),
    ("JWT_SECRET", "{}", "my-little-secret"),
    ("LATIN_PASSWORD", "{}", "caf\udce9-au-lait"),
    ("DATABASE_URL", "postgresql://app:{}@db/app", "s3cr3t-Pa55"),
    ("REDIS_URL", "redis://:{}@cache:6379", HEX),
    ("SENTRY_DSN", "https://{}@errors.example/1", HEX),
    ("JDBC_URL", "jdbc:postgresql://db/app?user=app&password={}", RANDOM),
    ("STORAGE", "AccountName=app;AccountKey={};Protocol=https", f"{RANDOM}=="),
]
SETTINGS = {
    "SORT_KEY": "created_at",
    "PARTITION_KEY": "customerId",
    "PRIMARY_KEY": "identifier",
    "JIRA_PROJECT_KEY": "PLATFORM",
    "S3_KEY": "reports/2024/q3.csv",
    "REDIS_KEY_PREFIX": "app:sessions:v2",
    "CACHE_KEY": f"linux-{HEX}",
    "TOKENIZERS_PARALLELISM": "false",
    "TOKENIZER": "bert-base-uncased",
    "TOKENIZER_KIND": "cl100k_base",
    "TOKEN_ENCODING": "o200k_base",
    "TOKEN_EXPIRES_IN": "86400000",
    "KEYCLOAK_URL": "https://sso.xkcdcorp.example/auth",
    "PASSWORD_RESET_LINK": "https://shop.example/reset",
    "SECRET_MANAGER_PROJECT": "acme-prod-204817",
    "WEBHOOK_URL": "https://shop.example/hooks/payment",
    "MAX_TOKENS": "10000000",
    "TOKEN_BUDGET": "50000",
    "USE_TOKEN": "true",
    "TOKEN_URL": f"https://login.example/{UUID}/token",
    "API_KEY_HEADER": "Authorization",
    "SSH_KEY_PATH": "~/.ssh/id_ed25519",
    "SSH_KEY": "/home/ada/.ssh/id_ed25519",
    "DB_PASSWORD_FILE": "secrets/db",
    "GOOGLE_APPLICATION_CREDENTIALS": "service-account.json",
    "AWS_ACCESS_KEY_ID": "AKIAZQ8XW3VK7PLM2RT9",
    "STRIPE_PUBLISHABLE_KEY": f"pk_test_{RANDOM}",
    "SECRET_NAME": "production/database",
    "PASSWORD_HASHER": "bcrypt_default",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "KEYCLOAK_REALM": "customers",
    "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    "PWD": "/home/ada/project",
    "GIT_REMOTE": "ssh://git@forge.example/project",
}


def logged(path, env, *writes):
    with Log(path, Secrets(env)) as log:
        for data in writes:
            log.write(data)
    return path.read_bytes() if path.exists() else b""


@pytest.mark.parametrize(("name", "shape", "secret"), SECRETS, ids=[row[0] for row in SECRETS])
def test_a_secret_is_hidden_anywhere(tmp_path, name, shape, secret):
    env, text = {name: shape.format(secret)}, f"a{secret}z"
    assert Secrets(env).hide({text: [text, 1]}) == {"a[hidden]z": ["a[hidden]z", 1]}
    each_byte = [bytes([byte]) for byte in text.encode(errors="surrogateescape")]
    assert logged(tmp_path / "log", env, *each_byte) == b"a[hidden]z"


@pytest.mark.parametrize(("name", "value"), SETTINGS.items(), ids=SETTINGS)
def test_a_setting_is_left_alone(name, value):
    said = [value, f"{name}={value}", {name: value}]
    assert Secrets({name: value}).hide(said) == said


@pytest.mark.parametrize(
    "word", ["postgres", "postgresql", "password", "changeme", "Sunshine", "rabbitmq", "root"]
)
@pytest.mark.parametrize(
    ("text", "is_the_password"),
    [
        ("postgresql://postgres:{}@localhost/dev", True),
        ("DB_PASSWORD={}", True),
        ('declare -x DB_PASSWORD="{}"', True),
        ("DB_PASSWORD: {}\n", True),
        ('{{"DB_PASSWORD": "{}"}}', True),
        ("host=db password={} port=1", True),
        ("{}.py", False),
        ("DB_USER={}", False),
        ("DB_PASSWORD={}_from_vault", False),
        ('{{"engine":"{}"}}', False),
    ],
)
def test_a_word_is_hidden_only_where_it_is_the_password(tmp_path, word, text, is_the_password):
    env = {"DB_PASSWORD": word}
    said, right = text.format(word), text.format("[hidden]" if is_the_password else word)
    assert Secrets(env).hide(said) == right
    assert logged(tmp_path / "log", env, *(c.encode() for c in said)) == right.encode()


def test_a_word_is_hidden_in_its_own_url_and_under_its_own_name():
    env = {"URL": "postgresql://postgres:postgres@db/dev", "PGPASSWORD": "sunshine"}
    assert Secrets(env).hide(env | {"USER": "postgres", "SKY": "sunshine"}) == {
        "URL": "postgresql://postgres:[hidden]@db/dev",
        "PGPASSWORD": "[hidden]",
        "USER": "postgres",
        "SKY": "sunshine",
    }


def test_a_password_is_hidden_as_its_url_spells_it_and_as_it_is():
    secrets = Secrets({"URL": "amqp://app:p%40ss%2Fw0rd@broker"})
    assert secrets.hide("p%40ss%2Fw0rd p@ss/w0rd") == "[hidden] [hidden]"


PIECES = ["sk-0123456789", "-and-more", "sk-", "s", "P_PASS=", "sunshine", ":", "@", " ", "é"]


@given(st.lists(st.sampled_from(PIECES)), st.integers(1, 20))
def test_a_log_is_the_same_however_the_writes_are_split(tmp_path_factory, pieces, size):
    env = {
        "A_TOKEN": "sk-0123456789",
        "B_TOKEN": "sk-0123456789-and-more",
        "C_TOKEN": "-and-moresk-",
        "P_PASS": "sunshine",
    }
    data = "".join(pieces).encode() + b"\xff\xc3"
    writes = [data[at : at + size] for at in range(0, len(data), size)]
    whole = Secrets(env).hide("".join(pieces)).encode() + b"\xff\xc3"
    assert logged(tmp_path_factory.mktemp("log") / "log", env, *writes) == whole


def test_a_secret_of_under_four_characters_is_never_hidden():
    assert Secrets({"DB_PASSWORD": "x7!"}).hide("DB_PASSWORD=x7!") == "DB_PASSWORD=x7!"


def test_a_secret_is_found_under_the_name_of_its_variable():
    secrets = Secrets({"API_TOKEN": RANDOM, "DB_PASSWORD": "postgres"})
    assert secrets.find(f"key={RANDOM} DB_PASSWORD=postgres") == [Found(4, 36, "API_TOKEN")]


@pytest.mark.parametrize(
    "name", ["timescaledb", "sqlalchemy", "my_shop_api", "acme-billing", "psycopg2", "clickhouse"]
)
def test_a_password_that_is_also_a_name_garbles_nothing(name):
    secrets = Secrets({"DB_PASSWORD": name})
    code = f"import {name}\nimage: acme/{name}:latest\nDB_PASSWORD={name}"
    assert secrets.hide(code) == code.removesuffix(name) + "[hidden]"
    assert secrets.find(code) == [Found(len(code) - len(name), len(code), "DB_PASSWORD")]


@pytest.mark.parametrize("password", ["bluewhale", "x7!Kp2q"])
def test_a_password_that_is_hidden_from_a_reader_is_found_too(password):
    secrets = Secrets({"DB_PASSWORD": password})
    for text in (f"postgres://app:{password}@db/app", f'password = "{password}"'):
        [found] = secrets.find(text)
        assert f"{text[: found.start]}[hidden]{text[found.end :]}" == secrets.redact(text)


@pytest.mark.parametrize(
    "command",
    [
        "git push https://bot:{}@forge.example/shop",
        "curl -H 'Authorization: Bearer {}'",
        "deploy --token {}",
        'deploy --access-token="{}"',
    ],
)
def test_a_secret_in_a_commands_arguments_is_known_by_its_place(command):
    def found_with(value):
        return [each.value for each in secrets_set_in(json.dumps(command.format(value)))]

    assert found_with(RANDOM) == [RANDOM]
    assert found_with("authentication-header") == found_with("$MY_TOKEN_FOR_DEPLOYS") == []


PEM_LINES = [RANDOM + RANDOM[::-1], RANDOM[::-1] + RANDOM.swapcase(), RANDOM[8:] + "=="]
PEM = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *PEM_LINES, "-----END PRIVATE KEY-----"])
QUOTINGS = {
    "as it is": lambda text: text,
    "in JSON": json.dumps,
    "on one line": lambda text: " ".join(text.split()),
    "in a diff": lambda text: "".join(f"+  {line}\r\n" for line in text.splitlines()),
    "in an assertion": lambda text: " +\n".join(f"- '{line}\\n'" for line in text.splitlines()),
}


@pytest.mark.parametrize("quoted", QUOTINGS.values(), ids=QUOTINGS)
def test_a_key_of_several_lines_is_hidden_however_it_is_quoted(quoted):
    held = Secrets({"SIGNING_KEY": PEM})
    cut_short = held.hide_in_start(quoted(PEM)[:140])
    for hidden in (held.hide(quoted(PEM)), cut_short, Secrets({}).redact(quoted(PEM))):
        assert not any(line[:16] in hidden for line in PEM_LINES)


KEYS = {
    "AWS access key": "AKIA" + "ZQ7XW3VK6PLM2RT5",
    "GitHub token": f"ghp_{RANDOM}Uo3e",
    "Stripe key": f"sk_live_{RANDOM}",
    "Slack token": f"xoxb-2481-97531-{RANDOM}",
    "OpenAI key": f"sk-proj-{RANDOM}_{RANDOM}",
    "Anthropic key": f"sk-ant-api03-{RANDOM}-{RANDOM}",
}


@pytest.mark.parametrize(("name", "key"), KEYS.items(), ids=KEYS)
def test_a_key_that_no_variable_holds_is_found_and_kept_from_readers(name, key):
    secrets = Secrets({})
    assert secrets.find(f'k = "{key}"') == [Found(5, 5 + len(key), name)]
    assert secrets.redact({"log": [f"got\n{key}."]}) == {"log": ["got\n[hidden]."]}
    assert secrets.hide(key) == key  # A process may have run a command to get it.


@pytest.mark.parametrize(
    "text",
    [
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "x" * 36,
        "ghp_" + "0" * 36,
        "ghp_" + "abcdefghijklmnopqrstuvwxyz9876543210",
        "sk-ant-api03-" + "your-key-goes-here-and-nowhere-else",
        f"task-proj-{RANDOM}{RANDOM}",
        f"{RANDOM}AKIA" + "ZQ7XW3VK6PLM2RT5/",
        f'if text.startswith("-----BEGIN PRIVATE KEY-----"):\n    digest = "{HEX}{HEX}"',
    ],
)
def test_what_only_looks_like_a_key_is_left_alone(text):
    assert Secrets({}).find(text) == []


@pytest.mark.parametrize("limit", [100, 400])
def test_a_secret_that_was_cut_in_two_is_kept_from_readers(limit):
    secrets = Secrets({"API_TOKEN": RANDOM})
    for at in range(500):
        shown = secrets.redact(shorten("." * at + RANDOM + "." * (500 - at), limit))
        assert not any(RANDOM[start : start + 6] in shown for start in range(len(RANDOM) - 5))


def project_with(top, files):
    (top / ".git").mkdir()
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def secrets_at(folder):
    return ExecContext(str(folder), {}, spawner=None, workspace=str(folder)).secrets


SAVED = {
    ".env": f"TOKEN={RANDOM}",
    ".env.local": f"\ufeffTOKEN={RANDOM}\r\nA=1\r\n",
    ".env.production": f"not a line\nexport TOKEN = '{RANDOM}' # ours\n",
    "apps/wéb shop/.env": f"TOKEN={RANDOM}\r\n".encode("utf-16"),
    "apps/api/.env": f"# caf\xe9\nDATABASE_URL=postgres://app:{RANDOM}@db/app".encode("latin-1"),
    "deploy/prod.env": f"TOKEN={RANDOM}\nTOKEN={HEX}",
    ".devcontainer/.env": f"TOKEN={RANDOM}",
    ".envrc": f"use nix\n# TOKEN={RANDOM}\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_the_secrets_of_a_projects_env_file_are_known_anywhere_in_it(tmp_path, name):
    project_with(tmp_path, {name: SAVED[name], "docs/index.md": ""})
    assert secrets_at(tmp_path).hide(f"a{RANDOM}z") == "a[hidden]z"
    assert secrets_at(tmp_path / "docs").hide(f"a{RANDOM}z") == "a[hidden]z"


def test_placeholders_and_well_known_passwords_are_no_secrets(tmp_path):
    shared = "DB_PASSWORD=summer2024\n"
    own = (
        "PGPASSWORD=postgres\nADMIN_PASSWORD=password\nAPI_KEY=your-api-key-here\n"
        "JWT_SECRET=dev-secret-change-me\nSTRIPE_SECRET=sk_test_xxxxxxxxxxxx\n"
        f"URL=postgres://app:${{DB_PASSWORD}}@db/app\nNEXT_PUBLIC_API_KEY={HEX}\n"
    )
    files = {".env": shared + own, ".env.example": f"{shared}TOKEN={UUID}"}
    project_with(tmp_path, files | {"node_modules/x/.env": f"TOKEN={RANDOM}"})
    text = f"{shared}{own}connect(password=password) {UUID} {RANDOM}"
    assert secrets_at(tmp_path).redact(text) == text


def test_the_projects_own_name_is_no_secret(tmp_path):
    project_with(tmp_path, {"shop2024/.env": "DB_PASSWORD=shop2024"})
    assert secrets_at(tmp_path / "shop2024").hide("import shop2024") == "import shop2024"


def test_a_key_stays_secret_when_it_is_copied_into_an_example(tmp_path):
    project_with(tmp_path, dict.fromkeys([".env", ".env.example"], f"TOKEN={RANDOM}"))
    assert secrets_at(tmp_path).find(RANDOM) == [Found(0, len(RANDOM), "TOKEN")]


def test_an_edit_and_a_new_env_file_are_noticed_at_once(tmp_path):
    project_with(tmp_path, {".env": f"TOKEN={RANDOM}", "api/app.py": ""})
    assert secrets_at(tmp_path).hide([RANDOM, HEX, UUID]) == ["[hidden]", HEX, UUID]
    (tmp_path / ".env").write_text(f"TOKEN={HEX}")
    (tmp_path / "api/.env").write_text(f"TOKEN={UUID}")
    assert secrets_at(tmp_path).hide([RANDOM, HEX, UUID]) == [RANDOM, "[hidden]", "[hidden]"]


def test_an_env_file_that_is_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / ".env")
    assert secrets_at(tmp_path).hide(RANDOM) == RANDOM
