"""What stays new when a change is taken back, so that its tests can be run on the old code."""

import re

from creche.protocol.guard.package_files import is_package_file
from creche.protocol.guard.protected_paths import Protection

_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s*mod \w+ \{", re.MULTILINE)


def stays_new(path: str, protection: Protection) -> bool:
    """Manifests and lock files must agree with each other, and with what is installed."""
    return protection.covers(path) or is_package_file(path)


def with_new_tests(name: str, old: bytes, new: bytes) -> bytes:
    """A source file as it was, but with the module of tests that now ends it, if it is Rust."""
    new_tests = _RUST_TESTS.search(new) if name.endswith(".rs") else None
    if not new_tests:
        return old
    return _RUST_TESTS.split(old)[0] + new[new_tests.start() :]
