"""Imports a process from its bundle, whatever has since become of the files."""

import hashlib
import importlib.util
import linecache
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

from creche.actors.worker import bundle, stored_work
from creche.actors.worker.overlay import Overlay, Resource
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import did_you_mean
from creche.protocol.journal.events import Source
from creche.protocol.process.context import Process
from creche.protocol.process.requests import code_digest
from creche.protocol.process.tracebacks import STORED_WORK, describe


class Loader:
    """Serves imports from a bundle. It changes them for good, so only a worker makes one.

    It is a finder and a loader. It does without `importlib.abc`, which is slow to import.
    """

    def __init__(self, source: Source, workspace: str, overlay: Overlay) -> None:
        self._source = source
        self._workspace = workspace
        self._roots = list(bundle.roots_of(source, workspace))
        self._overlay = overlay
        self._modules: dict[str, ModuleType] = {}
        self._texts = source.files | (source.work or {})
        for path, text in self._texts.items():
            linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
        sys.meta_path.insert(0, self)
        sys.path += self._roots

    def process(self, path: str, name: str) -> Process:
        """A function of one of the bundle's files. Raises CrecheError if it cannot be loaded."""
        try:
            module = self._modules.get(path) or self._load(path)
        except BaseException as error:
            self._modules.pop(path, None)
            remedy = "Fix the file."
            if isinstance(error, ModuleNotFoundError):
                remedy = (
                    f"Install it where Creche is: {sys.executable} -m pip install … "
                    "Or name it under `dependencies` in the file's `# /// script` header."
                )
            raise CrecheError(f"Cannot load {path}: {describe(error)}. {remedy}") from None
        function: Process | None = getattr(module, name, None)
        if function is None:
            raise CrecheError(
                f"{path} has no `{name}`.{did_you_mean(name, vars(module))} "
                f"Define `async def {name}(inputs, ctx)`, or name another as `file.py:name`."
            )
        return function

    def name_child(self, child: Process | str) -> tuple[str, str]:
        """A reference by which a worker can load a child process, and the digest of its code."""
        if isinstance(child, str):
            found = bundle.child_within(self._source, child, self._workspace)
            text = found.files[found.path] if found else ""
            return child, hashlib.sha256(text.encode()).hexdigest()[:16]
        name = getattr(child, "__name__", "")  # A user may pass any callable.
        for path, module in self._modules.items():
            if getattr(module, name, None) is child:
                return f"{path}:{name}", code_digest(child)
        outside = sys.modules.get(getattr(child, "__module__", ""))  # As an installed package is.
        if outside and outside.__file__ and getattr(outside, name, None) is child:
            return f"{outside.__file__}:{name}", code_digest(child)
        raise TypeError(
            "ctx.subprocess takes a function defined at the top level of a file, or "
            '"file.py:name". Pass what it needs as its inputs'
        )

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if self._source.work and stored_work.is_work(name):
            inside = name.removeprefix(stored_work.PACKAGE).split(".")
            if spec := self._spec_at(name, os.path.normpath(os.path.join(STORED_WORK, *inside))):
                return spec
            # With None, another finder might take it from the installed package.
            raise ModuleNotFoundError(f"No module named {name!r} in the run's bundle", name=name)
        for folder in path or self._roots:
            if spec := self._spec_at(name, os.path.join(folder, name.rpartition(".")[2])):
                return spec
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the usual kind."""

    def exec_module(self, module: ModuleType) -> None:
        path = str(module.__file__)
        self._modules[path] = module
        code = compile(self._texts[path], path, "exec", dont_inherit=True)
        with self._overlay.importing():
            exec(code, vars(module))

    def get_data(self, path: str) -> bytes:
        """For `pkgutil.get_data`."""
        return Resource(path).read_bytes()

    def get_resource_reader(self, name: str) -> SimpleNamespace:
        """For `importlib.resources`."""
        return SimpleNamespace(files=lambda: Resource(str(sys.modules[name].__file__)).parent)

    def _load(self, path: str) -> ModuleType:
        """Import a process's own file. It takes another name if a module has its own."""
        folder = os.path.dirname(path)
        if folder not in self._roots:
            self._roots.append(folder)
        name = os.path.basename(path).removesuffix(".py")
        if name in sys.modules or name in sys.stdlib_module_names:
            name = f"creche_process_{len(self._modules)}"
        module = importlib.util.module_from_spec(self._spec(name, path))
        sys.modules[name] = module
        self.exec_module(module)
        return module

    def _spec_at(self, name: str, base: str) -> ModuleSpec | None:
        """The bundle's package or module at a path that has no suffix."""
        package_file = os.path.join(base, "__init__.py")
        if package_file in self._texts:
            return self._spec(name, package_file, package_path=[base])
        return self._spec(name, f"{base}.py") if f"{base}.py" in self._texts else None

    def _spec(self, name: str, file: str, package_path: list[str] | None = None) -> ModuleSpec:
        spec = ModuleSpec(name, self, origin=file)  # type: ignore[arg-type]
        spec.has_location = True
        spec.submodule_search_locations = package_path
        return spec
