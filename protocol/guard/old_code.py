"""What stays new when a change is taken back, so that its tests can be run on the old code."""

import posixpath
import re

# They must agree with the build files, which stay, and with what is installed.
_LOCK_FILE = re.compile(r".*[.-]lock(b|\.json|\.ya?ml)?|npm-shrinkwrap\.json|go\.(mod|sum)")
_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s*mod \w+ \{", re.MULTILINE)


def is_lock_file(path: str) -> bool:
    return _LOCK_FILE.fullmatch(posixpath.basename(path)) is not None


def with_new_tests(name: str, old: bytes, new: bytes) -> bytes:
    """A source file as it was, but with the module of tests that now ends it, if it is Rust."""
    new_tests = _RUST_TESTS.search(new) if name.endswith(".rs") else None
    if not new_tests:
        return old
    return _RUST_TESTS.split(old)[0] + new[new_tests.start() :]
