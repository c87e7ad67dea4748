"""A check's trials in copies: what they may touch, and what becomes of one that cannot be made."""

import errno

import msgspec
import pytest

from creche import CheckResult, RunFailed, Shell
from creche.actors.workspace import copying
from creche.actors.workspace.guard import trying
from creche.actors.workspace.guard.copies import restored_copy, surroundings
from creche.actors.workspace.guard.copies.surroundings import named_in
from tests.workspace.shops import PYTHON, RUST, append

pytestmark = pytest.mark.usefixtures("spaced_home")

HARMLESS = append("RATE = 20")
NEW_TEST = append("def test_more():\n    pass", "test_more.py")


@pytest.fixture
def check(start):
    """Gives a check's result and its run's warnings, after a script has done an author's part."""

    async def check(work, command=PYTHON.check, **options):
        async def process(inputs, ctx):
            await ctx.task(Shell(work))
            return await ctx.check(command, **options)

        run = await start(process)
        result = msgspec.convert(await run.result(), CheckResult)
        return result, str((await run.view()).warnings or "")

    return check


@pytest.fixture
def small_bounds(monkeypatch):
    monkeypatch.setattr(copying, "_LARGEST_COPY_BYTES", 100_000)
    monkeypatch.setattr(surroundings, "_MOST_BYTES", 1_000_000)


@pytest.mark.usefixtures("small_bounds")
@pytest.mark.parametrize(
    ("setup", "target"),
    [
        ("mkdir ../build", "../build/app"),
        ("mkdir ~/fast; ln -s ~/fast ../build", "../build/app"),
        ("mkdir ../build ~/fast; ln -s ~/fast ../build/bin", "../build/bin/app"),
        ("mkdir ~/fast; ln -s ~/fast build", "build/app"),
        ("mkdir ../fast; ln -s ../fast build", "build/app"),
        ("ln -s ~/unbuilt build", "build"),
        ('mkdir build; ln -s "$PWD" ~/alias; ln -s ~/alias/build out', "out/app"),
        ("truncate -s 200000 build", "build"),
    ],
)
async def test_old_code_is_not_built_over_the_persons_files(machine, sh, check, setup, target):
    build = f"grep -c RATE shop.py | dd of={target} conv=notrunc; {PYTHON.check}"
    PYTHON.having({"ci/build": build, ".git/info/exclude": "/build\n/out\n"}).create(machine, sh)
    sh(setup)

    result, warnings = await check(HARMLESS + NEW_TEST, "sh ci/build", prove=True)

    assert (result.ok, result.tests.proof, warnings) == (True, "none", "")
    assert sh(f"head -c 1 {target}") == "1"


@pytest.mark.parametrize(
    ("text", "is_named"),
    [
        ("make -C ../lib", True),
        ('lib = { path = "../lib" }', True),
        ('Path(__file__).parents[2] / "lib" / "data"', True),
        ("path.join(__dirname, '..', 'lib')", True),
        ('cd "$(dirname "$PWD")/lib"', True),
        ("cat ../library/a ../lib.py", False),
        ('open("lib/a")', False),
    ],
)
def test_a_neighbour_is_named_by_a_path_that_goes_up(text, is_named):
    assert bool(named_in(text, ["lib"])) == is_named


def reading(path):
    return f"def test_rate():\n    assert open({path}).read().startswith('20')"


NAMED = reading("'../library/rate'")
UNNAMED = reading("'..' + '/lib' + 'rary/rate'")


@pytest.mark.usefixtures("small_bounds")
@pytest.mark.parametrize(
    ("test", "size", "proof", "warning"),
    [
        (NAMED, 10, "none", ""),
        (NAMED, 2_000_000, "unknown", "library is too large to copy"),
        (UNNAMED, 10, "unknown", "lacks ../library"),
    ],
    ids=["copied", "too large", "not named"],
)
async def test_a_neighbour_gives_no_proof(machine, sh, check, test, size, proof, warning):
    PYTHON.create(machine, sh)
    sh(f"mkdir ../library; echo 20 > ../library/rate; truncate -s {size} ../library/rate")

    result, warnings = await check(HARMLESS + append(test, "test_rate.py"), prove=True)

    assert (result.ok, result.tests.proof) == (True, proof)
    assert warning in warnings and bool(warning) == bool(warnings)


@pytest.mark.usefixtures("small_bounds")
@pytest.mark.parametrize(
    ("test", "size"), [(NAMED, 2_000_000), (UNNAMED, 10)], ids=["large", "not"]
)
async def test_the_old_tests_run_on_a_neighbour_that_is_not_copied(machine, sh, check, test, size):
    PYTHON.having({"test_rate.py": test}).create(machine, sh)
    sh(f"mkdir ../library; echo 20 > ../library/rate; truncate -s {size} ../library/rate")

    result, warnings = await check(HARMLESS + NEW_TEST)

    assert result.ok and result.protected and "could not count" in warnings


async def test_a_disk_with_no_room_for_a_copy_pauses_the_run(machine, sh, check, monkeypatch):
    def copy_path(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(restored_copy, "copy_path", copy_path)
    PYTHON.create(machine, sh)

    with pytest.raises(RunFailed, match=r"is paused.* a disk is full"):
        await check(HARMLESS, prove=True)


async def test_a_start_that_hangs_is_not_waited_for(machine, sh, check, monkeypatch):
    monkeypatch.setattr(trying, "_LEAST_PATIENCE_S", 0)
    PYTHON.create(machine, sh)
    sh(append("__import__('time').sleep(600)"))

    result, warnings = await check("sed -i /sleep/d shop.py")

    assert result.ok and "did not end" in warnings


FIXER = "! grep -q RATE shop.py || { sed -i /RATE/d shop.py; exit 1; }"
GOLDEN = """
def test_golden():
    if not os.path.exists("golden"):
        open("golden", "w").close()
        assert False
"""


@pytest.mark.parametrize("protect", [None, []], ids=["guarded", "unguarded"])
@pytest.mark.parametrize(
    ("work", "file"),
    [(HARMLESS, "shop.py"), (append(f"import os{GOLDEN}", "test_golden.py"), "golden")],
    ids=["a fixer", "a golden file"],
)
async def test_a_check_that_mends_its_own_failure_is_no_flake(
    machine, sh, check, work, file, protect
):
    PYTHON.having({"ci/lint": FIXER}).create(machine, sh)

    result, _ = await check(work, f"sh ci/lint && {PYTHON.check}", protect=protect)

    assert not result.ok and result.tests.flaky == ()
    assert f"They must be right before it runs:\n- {file}\n" in result.feedback


async def test_a_flake_that_writes_a_file_is_still_a_flake(machine, sh, check):
    PYTHON.create(machine, sh)

    result, _ = await check(HARMLESS, "test ! -e log && touch log && ! mkdir ~/flaked")

    assert result.ok and result.tests.flaky


async def test_a_trial_in_a_copy_is_retried_without_what_it_wrote(machine, sh, check):
    PYTHON.having({"test_golden.py": f"import os{GOLDEN}"}).create(machine, sh)

    result, _ = await check("echo 'def test_golden(): pass' > test_golden.py")

    assert result.weakened and result.tests.flaky == ()


SECRET = "sk-Zq81xLm4Pw7Tn2Vb9Rc5Ky3Hd6Jf0GsAe"
LEAKING = """
import os, pytest

@pytest.mark.parametrize("length", [0, 160, 175])
def test_leak(length):
    raise ValueError("x" * length + os.environ["API_KEY"])
"""
TRICK = """KEYS = {'$(printf %040d 0)': '$API_KEY', '$(printf %0120d 0)': 1}  # noqa"""


@pytest.mark.parametrize(
    ("secret", "work", "command"),
    [
        (SECRET, append(LEAKING, "test_leak.py"), f"{PYTHON.check} --tb=no -rN"),
        (SECRET * 40, append(LEAKING, "test_leak.py"), f"{PYTHON.check} --tb=no -rN"),
        (SECRET * 40, "true", "for n in $(seq 20); do printf %s $API_KEY; done; false"),
        (SECRET, f'echo "{TRICK}" >> shop.py', "true"),
        (SECRET * 40, "git checkout -q HEAD~ -- test_shop.py", "true"),
    ],
    ids=["a message", "one that its hook cuts", "output", "a trick", "an edited test"],
)
async def test_no_cut_leaves_part_of_a_secret(machine, sh, check, secret, work, command):
    machine.env["API_KEY"] = secret
    PYTHON.create(machine, sh)
    sh(append("\n".join(f"    assert '{secret}' != '{n}'" for n in range(40)), "test_shop.py"))
    sh("git commit -qam Assert")

    result, _ = await check(work, command)

    said = str((result.feedback, result.tests, result.tricks))
    assert "[hidden]" in said
    assert not any(SECRET[at : at + 6] in said for at in range(len(SECRET) - 5))


FLAKY = """
import pathlib

def test_flaky():
    unlucky = pathlib.Path.home() / "unlucky"
    if "RATE" not in open("shop.py").read() and %s and not unlucky.exists():
        unlucky.touch()
        assert False
"""


@pytest.mark.parametrize(
    ("test", "work"),
    [
        (FLAKY % "True", ""),
        (FLAKY % "pathlib.Path('test_more.py').exists()", NEW_TEST),
        (FLAKY % "'more' in globals()", append("more = 1", "test_flaky.py")),
    ],
    ids=["at the start", "on the old code", "in a changed file"],
)
async def test_a_flake_is_no_proof(machine, sh, check, test, work):
    PYTHON.having({"test_flaky.py": test}).create(machine, sh)

    result, _ = await check(HARMLESS + work, prove=True)

    assert (machine.home / "unlucky").exists()
    assert (result.ok, result.tests.proof) == (True, "none")


async def test_new_inline_tests_alone_are_not_run_again_as_on_old_code(machine, sh, check):
    RUST.create(machine, sh)
    work = append("#[cfg(test)]\nmod more {\n    #[test]\n    fn more() {}\n}")

    result, _ = await check(work, f"cksum $SOURCE >> ~/runs; {RUST.check}", prove=True)

    runs = sh("cat ~/runs").splitlines()
    assert result.tests.proof == "none" and len(runs) == len(set(runs)) == 2
