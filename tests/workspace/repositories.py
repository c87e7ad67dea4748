"""Scripts that make repositories as people have them."""

PLAIN = (
    "git init -q; mkdir d e; for f in a d/f e/f; do echo $f > $f; done;git add .; git commit -qm 1;"
)
SUBMODULE = (
    "git init -q ../lib; (cd ../lib; echo l > l.py; git add .; git commit -qm 1);"
    f"{PLAIN} git submodule -q add ../lib lib; git commit -qm 2;"
)
ODD_SETTINGS = "".join(
    f"git config {setting};"
    for setting in (
        *("diff.noprefix true", "diff.external false", "color.ui always", "diff.context 0"),
        *("diff.renames copies", "diff.suppressBlankEmpty true", "diff.ignoreSubmodules all"),
        *("apply.whitespace error", "status.showUntrackedFiles no", "core.quotePath true"),
        *("core.ignoreStat true", "core.splitIndex true", "core.checkStat minimal"),
        *("core.trustctime false", "core.abbrev 4", "core.bigFileThreshold 1", "gpg.program false"),
    )
)


def files(folder):
    """Each file's bytes, or a link's target."""
    inside = (f for f in folder.rglob("*") if ".git" not in f.relative_to(folder).parts)
    return {
        str(f.relative_to(folder)): f.readlink() if f.is_symlink() else f.read_bytes()
        for f in inside
        if f.is_symlink() or f.is_file()
    }
