"""Proposes a project's commands from its files. It runs nothing."""

from creche._init import javascript, python
from creche._init.project import Project, Proposal, Step

KNOWN = "uv, Poetry, pip, npm, pnpm, Yarn, Bun, Go and Cargo"
LOCK_FILES = (*python.LOCK_FILES, *javascript.LOCK_FILES, "go.mod", "Cargo.lock")


def propose(project: Project) -> Proposal:
    """The commands for each language that the project has at its top."""
    found = [propose_for(project) for propose_for in _LANGUAGES]
    return Proposal(
        tools=[tool for proposal in found if proposal for tool in proposal.tools],
        steps=[step for proposal in found if proposal for step in proposal.steps],
    )


def _go(project: Project) -> Proposal | None:
    if not project.find("go.mod"):
        return None
    tools = ["Go"]
    steps = [
        Step("setup", "go mod download"),
        Step("lock", "go mod tidy && go mod vendor" if project.find("vendor/*") else "go mod tidy"),
        Step("fix", "go fmt ./...", is_guess=not project.runs(r"\bgo ?fmt\b")),
        Step("check", "go test ./..."),
        Step("check", "go vet ./...", is_guess=not project.runs(r"\bgo vet\b")),
    ]
    if project.find(".golangci.*"):
        tools.append("golangci-lint")
        steps.append(Step("check", "golangci-lint run"))
    return Proposal(tools, steps)


def _cargo(project: Project) -> Proposal | None:
    if not project.find("Cargo.toml"):
        return None
    tools = ["Cargo"]
    steps = [Step("setup", "cargo fetch")]
    if project.find("Cargo.lock"):
        steps = [Step("setup", "cargo fetch --locked"), Step("lock", "cargo update --workspace")]
    is_guess = not (project.find("*rustfmt.toml") or project.runs(r"cargo.* fmt\b"))
    if not is_guess:
        tools.append("rustfmt")
    steps += [
        Step("fix", "cargo fmt --all", is_guess=is_guess, tool="rustfmt"),
        Step("check", "cargo test --workspace"),
        Step("check", "cargo fmt --all --check", is_guess=is_guess, tool="rustfmt"),
    ]
    if clippy := _clippy(project):
        tools.append("Clippy")
        steps.append(clippy)
    return Proposal(tools, steps)


def _clippy(project: Project) -> Step | None:
    """The project's own command for it, or else the strictest usual one that passes."""
    if own := project.search(r"(?m)cargo clippy(?!.*--fix)[\w ./=,:-]*$"):
        return Step("check", own[0])
    has_lints = "lints.clippy" in project.text("Cargo.toml")
    if has_lints or project.find("clippy.toml", ".clippy.toml") or project.runs(r"\bclippy\b"):
        everywhere = "cargo clippy --workspace --all-targets -- -D warnings"
        return Step("check", everywhere, otherwise="cargo clippy --workspace")
    return None


_LANGUAGES = (python.propose, javascript.propose, _go, _cargo)
