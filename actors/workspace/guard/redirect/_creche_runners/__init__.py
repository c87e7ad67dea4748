"""Has Python's test runners report each test. Nothing is loaded until a runner is imported."""

import importlib
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

# The hook of ours that patches each module.
HOOKS = {
    "_pytest.config": "pytest_hook",
    "unittest": "unittest_hook",
    "coverage": "coverage_hook",
    "nox": "tox_hook",
    "tox": "tox_hook",
}


def patch(module: "Any") -> None:
    try:  # noqa: SIM105 (No module is loaded that Python would not load anyway.)
        importlib.import_module(f"{__name__}.{HOOKS[module.__name__]}").patch(module)
    except Exception:
        pass  # A release of the runner that we do not know goes unobserved.


class PatchingLoader:
    """Stands in for a module's loader until the module is run, and patches it after that."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        patch(module)


class PatchingFinder:
    """Finds the modules of `HOOKS` where the finders after it would."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in HOOKS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = PatchingLoader(spec.loader)  # type: ignore[assignment]
        return spec


def install() -> None:
    sys.meta_path.insert(0, PatchingFinder())
    for name in HOOKS.keys() & sys.modules.keys():
        patch(sys.modules[name])
