"""Keeps this machine's registry out of a lock file: its mirror's address, and its password.

Only addresses change. The hashes beside them still pin the very packages that were installed.
"""

import re
from collections.abc import Collection

_ADDRESS = re.compile(r"""https?://(?P<login>[^\s"'/@]+@)?(?P<host>[\w.:-]+)[^\s"',}]*""")
_ARCHIVE = re.compile(r"/([^/#?]+\.(?:whl|tgz|tar\.\w+|zip))(?:[#?]|$)")
# With no such line, npm asks whichever registry its user has.
_NPM_RESOLVED = re.compile(r'^ *"resolved": "(\S+/-/\S+\.tgz)",\r?\n', re.MULTILINE)
# The rest of such a line is the file's size and date, which many a mirror does not give.
_PINNED = re.compile(r'^(.*url = "\S+", hash = "\S+").*', re.MULTILINE)


def hosts_in(text: str) -> set[str]:
    return {found["host"] for found in _ADDRESS.finditer(text)}


def archive_hosts_in(text: str) -> set[str]:
    """The hosts from which a lock file has packages fetched."""
    return {found["host"] for found in _ADDRESS.finditer(text) if _ARCHIVE.search(found[0])}


def new_hosts(old: str, new: str) -> set[str]:
    """Those that a lock file has gained, or that it now has as an index and not just for files."""
    return (hosts_in(new) - hosts_in(old)) | (_index_hosts_in(new) - _index_hosts_in(old))


def without_own_addresses(old: str, new: str, own_hosts: Collection[str]) -> str:
    """The lock file that a tool has made of `old`, as a machine with no `own_hosts` would have.

    An own address stays if `old` does not show which one it stands for.
    """
    originals = _originals(old, new, own_hosts)
    folders = _mirrored_folders(originals)

    def shared(found: re.Match[str]) -> str:
        address = found[0]
        if address in originals:
            return originals[address]
        if folder := max(filter(address.startswith, folders), key=len, default=None):
            return folders[folder] + address.removeprefix(folder)
        login = found["login"]
        return address.replace(login, "", 1) if login and login not in old else address

    def unless_own(found: re.Match[str]) -> str:
        return "" if _is_on(own_hosts, found[1]) else found[0]

    text = _NPM_RESOLVED.sub(unless_own, _ADDRESS.sub(shared, new))
    old_lines = {found[1]: found[0] for found in _PINNED.finditer(old) if originals}
    return _PINNED.sub(lambda found: old_lines.get(found[1], found[0]), text)


def _index_hosts_in(text: str) -> set[str]:
    return {found["host"] for found in _ADDRESS.finditer(text) if not _ARCHIVE.search(found[0])}


def _is_on(hosts: Collection[str], address: str) -> bool:
    return not hosts_in(address).isdisjoint(hosts)


def _originals(old: str, new: str, own_hosts: Collection[str]) -> dict[str, str]:
    """Own addresses, each with the one that it has taken the place of."""
    originals = {}
    before = _by_subject(old)
    for subject, addresses in _by_subject(new).items():
        gone = before.get(subject, set()) - addresses
        own = {address for address in addresses if _is_on(own_hosts, address)}
        if len(gone) == len(own) == 1:
            originals[own.pop()] = gone.pop()
    return originals


def _mirrored_folders(originals: dict[str, str]) -> dict[str, str]:
    """A mirror's folders of archives, each with its original, where both are laid out alike."""
    folders = {}
    for own, original in originals.items():
        ours = own.split("/")
        theirs = original.split("/")
        alike = 0
        # The scheme and the host are three parts.
        while min(len(ours), len(theirs)) > 3 and ours[-1] == theirs[-1]:
            del ours[-1], theirs[-1]
            alike += 1
        if alike > 1 and _ARCHIVE.search(own):  # More than the archive's name.
            folders["/".join(ours) + "/"] = "/".join(theirs) + "/"
    return folders


def _by_subject(text: str) -> dict[str, set[str]]:
    """Addresses by what they are of: an archive by its name, and else by the words before them."""
    addresses: dict[str, set[str]] = {}
    for line in text.splitlines():
        for found in _ADDRESS.finditer(line):
            archive = _ARCHIVE.search(found[0])
            subject = archive[1] if archive else line[: found.start()]
            addresses.setdefault(subject, set()).add(found[0])
    return addresses
