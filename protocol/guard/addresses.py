"""Keeps this machine's registry out of a lock file: its mirror's address, and its password.

Only addresses change. The hashes beside them still pin the very packages that were installed.
"""

import re
from collections.abc import Collection

_ADDRESS = re.compile(r"""https?://(?P<login>[^\s"'/@]+@)?(?P<host>[\w.:-]+)[^\s"',}]*""")
# With no such line, npm asks whichever registry its user has.
_NPM_RESOLVED = re.compile(r'^ *"resolved": "(\S+/-/\S+\.tgz)",\r?\n', re.MULTILINE)


def hosts_in(text: str) -> set[str]:
    return {found["host"] for found in _ADDRESS.finditer(text)}


def without_own_addresses(old: str, new: str, own_hosts: Collection[str]) -> str:
    """The lock file that a tool has made of `old`, as a machine with no `own_hosts` would have."""
    mirrors = _mirrors(old, new, own_hosts)

    def shared(found: re.Match[str]) -> str:
        address = found[0]
        if mirror := max(filter(address.startswith, mirrors), key=len, default=None):
            return mirrors[mirror] + address.removeprefix(mirror)
        login = found["login"]
        return address.replace(login, "", 1) if login and login not in old else address

    def unless_own(found: re.Match[str]) -> str:
        return found[0] if hosts_in(found[1]).isdisjoint(own_hosts) else ""

    return _NPM_RESOLVED.sub(unless_own, _ADDRESS.sub(shared, new))


def _mirrors(old: str, new: str, own_hosts: Collection[str]) -> dict[str, str]:
    """How own addresses begin, each with the beginning that it has taken the place of."""
    mirrors = {}
    before = _by_subject(old)
    for subject, addresses in _by_subject(new).items():
        gone = before.get(subject, set()) - addresses
        own = {address for address in addresses if not hosts_in(address).isdisjoint(own_hosts)}
        if len(gone) == len(own) == 1:
            theirs = gone.pop().split("/")
            ours = own.pop().split("/")
            # The scheme and the host are three parts. The rest goes, as far as it ends alike.
            while min(len(ours), len(theirs)) > 3 and ours[-1] == theirs[-1]:
                del ours[-1], theirs[-1]
            mirrors["/".join(ours)] = "/".join(theirs)
    return mirrors


def _by_subject(text: str) -> dict[str, set[str]]:
    """Addresses by what they are of: a file's by its name, and any other by the words before it."""
    addresses: dict[str, set[str]] = {}
    for line in text.splitlines():
        for found in _ADDRESS.finditer(line):
            name = found[0].rpartition("/")[2]
            is_file = "." in name and name != found["host"]
            addresses.setdefault(name if is_file else line[: found.start()], set()).add(found[0])
    return addresses
