"""Lints a process: applies each set of rules to each file of its bundle. None of it is run."""

import ast
import functools
import os

from msgspec.structs import replace

from creche._authoring.lint import determinism, steps, usage
from creche._authoring.lint.code import CodeFile
from creche._authoring.lint.findings import LintFault, LintReport
from creche._authoring.lint.imports import Imports, Surroundings
from creche._runtime.library import LIBRARY
from creche.actors.worker import bundle, data, header, references
from creche.actors.worker.unfit import Unfit
from creche.protocol.journal.events import Source
from creche.protocol.journal.parties import Discovery


def source_of(reference: str, workspace: str) -> Source:
    """The code of a process. A file that is not Python stands alone, for the lint to report."""
    path, function = references.locate(reference, workspace, LIBRARY)
    text = bundle.read_code(path)
    if isinstance(_parsed(path, text), LintFault):
        return Source(path, function, {path: text})
    return bundle.code_of(path, function, workspace)


def names_agents(source: Source) -> bool:
    """Whether its lint needs a discovery of the agents, which takes a second or two."""
    words = ("adapter", "external", "fallback")
    return any(word in text for text in source.files.values() for word in words)


def lint(source: Source, agents: Discovery, around: Surroundings | None = None) -> LintReport:
    around = around or Surroundings(os.path.dirname(source.path))
    roots = bundle.roots_of(source, around.workspace)
    find = functools.partial(bundle.module_file, source, around.workspace)
    try:
        source = replace(source, dependencies=header.dependencies(source.files))
        left_out = data.gather(source, roots, find).left_out
    except Unfit as error:
        fault = LintFault(error.file, error.line, "error", error.problem)
        return LintReport(ok=False, faults=[fault])
    imports = Imports(source, around)
    faults = []
    for path, text in source.files.items():
        module = _parsed(path, text)
        if isinstance(module, LintFault):
            faults.append(module)
            continue
        file = CodeFile(module, process=source.function if path == source.path else None)
        findings = {
            *usage.findings(file, agents),
            *determinism.findings(file, left_out[path]),
            *imports.findings(path, module),
            *steps.findings(file),
        }
        for line, message, severity in sorted(findings):
            faults.append(LintFault(path, line, severity, message))
    return LintReport(ok=all(fault.severity == "warning" for fault in faults), faults=faults)


def _parsed(path: str, text: str) -> ast.Module | LintFault:
    try:
        module = ast.parse(text, path)
        compile(module, path, "exec", dont_inherit=True)  # Only this finds a stray `break`.
    except bundle.PARSE_ERRORS as error:
        line, problem = bundle.parse_problem(error)
        return LintFault(path, line, "error", f"syntax: {problem}")
    return module
