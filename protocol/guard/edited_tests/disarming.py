"""What can be added to a test file so that an assertion stays in it, and can no longer fail."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from creche.protocol.guard.source.assertions import is_assertion
from creche.protocol.guard.source.scopes import function_of, reach_of
from creche.protocol.guard.source.statements import Statement

# It ends the test, or the turn of its loop. To hand on an error is no way out.
_LEAVES = re.compile(
    r"""(if\(.*\))?(return|continue|break|goto)\b(?!.*\berr)
    | (raise\ )?(\w+\.)*([sS]kip(Test|Now|f)?|xfail|_?[eE]xit)\b(?![.=:])
    | pytestmark=.*(skip|xfail)
    """,
    re.VERBOSE,
)
# It keeps the test that it is on from running, or from failing.
_MARKED = re.compile(
    r"""@[\w.]*(skip|xfail|expectedFailure|Disabled|Ignore)
    | \#\[(ignore|should_panic|cfg\((?!test))
    | x(it|test|describe)\b | (it|test|describe)(\.\w+)*\.(skip|todo|failing|fails|skipIf|runIf)\b
    | (it|test|describe)\("",\{.*\b(skip|todo):
    """,
    re.VERBOSE,
)
_FOCUSED = re.compile(r'(it|test|describe|suite|context)(\.\w+)*\.only\b|f(it|describe)\(?"')
_CATCHES = re.compile(r"except(:|\b.*[ (,](Exception|BaseException|AssertionError))|catch\b")
# Each gives the name of what it replaces.
_REPLACES = re.compile(
    r"""\b(?:patch|setattr|object|spyOn|stub|replace|method)\((?:[\w.]+,)?"(?:[\w.]*\.)?(\w+)"
    | ^(?:\w+\.)+(\w+)=(?:lambda\b|func\b|function\b|[\w,]*=>|(?:\w+\.)*(?:fn|\w*Mock)\()
    | \breceive\(:(\w+)
    """,
    re.VERBOSE,
)
_MOCKS_MODULE = re.compile(r'(?:jest|vi)\.\w*[mM]ock\w*\("[.@~][^"]*/(\w[\w-]*)')


def disarmed(old: Sequence[Statement], new: Sequence[Statement]) -> dict[Statement, Statement]:
    """The statements of `new` that an addition has put out of action, each with that addition."""
    imported = {word for each in old if each.is_import for word in each.words}
    return {
        statement: addition
        for addition in _additions(old, new)
        for statement in (*_stopped(addition, new), *_replaced(addition, new, imported))
    }


def is_way_out(statement: Statement) -> bool:
    """Whether it skips a test or leaves it, so that the test says more without it."""
    is_bare = statement.words[0] != "return" or len(statement.words) == 1
    return is_bare and bool(_LEAVES.match(statement.code) or _MARKED.match(statement.code))


def _additions(old: Sequence[Statement], new: Sequence[Statement]) -> Iterator[Statement]:
    """What each scope has gained. Those with new names count as one, for they may be renamed."""
    kept = {each.scope for each in old} & {each.scope for each in new}

    def key(statement: Statement) -> tuple[object, str]:
        is_mark = _MARKED.match(statement.code)  # Its condition and its reason may change.
        text = statement.text.partition("(")[0] if is_mark else statement.text
        return statement.scope if statement.scope in kept else None, text

    unused = Counter(map(key, old))
    for statement in reversed(new):  # Of two alike, the earlier reaches further.
        unused[key(statement)] -= 1
        if unused[key(statement)] < 0:
            yield statement


def _stopped(addition: Statement, file: Sequence[Statement]) -> Iterable[Statement]:
    """What no longer runs, or fails unheard."""
    code = addition.code
    if _FOCUSED.match(code):
        return set(file) - set(addition.walk())
    if _MARKED.match(code) and addition.is_decorator:
        return (addition.parent or addition).walk()
    if _MARKED.match(code) and addition.body:
        return addition.walk()
    if _CATCHES.match(code) and not _fails(addition.body):
        tries = [each for each in _earlier(addition, file) if each.words[0] == "try"]
        return tries[-1].walk() if tries else ()
    if _LEAVES.match(code) or _MARKED.match(code):
        is_after_failure = addition.branches and _fails(_earlier(addition, file)[-1:])
        function = [] if is_after_failure else function_of(addition, file)
        return [each for each in function if each.position > addition.position]
    if addition.words[0] == "def" and not addition.decorators:
        return _never_called(addition, file)
    return [each for name in addition.assigned for each in _misled(addition, name)]


def _misled(assignment: Statement, name: str) -> list[Statement]:
    """The readers of a variable, if an assignment replaces a value that nothing has looked at."""
    block = assignment.parent
    if not block or name == "_" or assignment.words.count(name) != 1:
        return []
    users = [each for each in block.walk() if name in each.words]
    index = users.index(assignment)
    if not index:
        return []
    last = users[index - 1]
    is_parameter = last is block and block.words[0] == "def"
    if not (is_parameter or (last.parent is block and name in last.assigned)):
        return []
    return list(itertools.takewhile(lambda each: name not in each.assigned, users[index + 1 :]))


def _never_called(function: Statement, file: Sequence[Statement]) -> Iterable[Statement]:
    """A Python function inside another that nothing names, or the first of two with one name."""
    if function.parent and function.parent.words[0] == "def":
        mentions = sum(function.name in each.words for each in function.parent.walk())
        return function.walk() if mentions == 1 else ()
    twins = [each for each in _siblings(function, file) if each.name == function.name]
    return [each for twin in twins[:-1] for each in twin.walk()]


def _replaced(
    addition: Statement, file: Sequence[Statement], imported: set[str]
) -> Iterable[Statement]:
    """The tests that now call a stand-in for what they tested."""
    if addition.is_import:
        return ()
    if module := _MOCKS_MODULE.match(addition.text):
        is_imported = any(re.search(rf'/{module[1]}(\.\w+)?"', word) for word in imported)
        return file if is_imported else ()
    if mock := _REPLACES.search(addition.text):
        name = mock[mock.lastindex or 0]
    elif shadowed := imported.intersection([*addition.assigned, *_defined(addition)]):
        name = min(shadowed)
    else:
        return ()
    reach = reach_of(addition, file)
    call = re.compile(rf"\b{re.escape(name)}\(")
    scopes = {each.scope for each in reach if not each.name and call.search(each.code)}
    return [each for each in reach if each.scope in scopes]


def _defined(statement: Statement) -> list[str]:
    is_method = statement.parent and statement.parent.words[0] == "class"
    is_function = statement.words[0] in ("def", "function", "class") and not is_method
    return [statement.name] if statement.name and is_function else []


def _fails(statements: Sequence[Statement]) -> bool:
    return any(is_assertion(each) or each.words[0] in ("raise", "throw") for each in statements)


def _siblings(statement: Statement, file: Sequence[Statement]) -> list[Statement]:
    return statement.parent.body if statement.parent else [s for s in file if not s.parent]


def _earlier(statement: Statement, file: Sequence[Statement]) -> list[Statement]:
    return [each for each in _siblings(statement, file) if each.position < statement.position]
