"""OpenCode, pointed at a scripted model."""

import json
from pathlib import Path

from ..conversation import Call

_DOWNLOADS = ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD")


def environment(home: Path, base_url: str) -> dict[str, str]:
    """Write the settings under `home`, and return all but PATH."""
    folder = home / ".config" / "opencode"
    folder.mkdir(parents=True, exist_ok=True)
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{base_url}/v1", "apiKey": "fake-key"},
        "models": {
            "scripted": {},
            "chosen": {
                "cost": {"input": 1000, "output": 5000},  # In dollars for a million tokens.
                "variants": {"low": {"reasoningEffort": "low"}},
            },
        },
    }
    settings = {"model": "rig/scripted", "provider": {"rig": provider}}
    (folder / "opencode.json").write_text(json.dumps(settings, indent=2))
    # As after its first run. Otherwise it tries to download this, which takes seconds.
    (folder / "node_modules").mkdir(exist_ok=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (folder / "package-lock.json").write_text(json.dumps(lock))
    offline = {f"OPENCODE_DISABLE_{name}": "1" for name in _DOWNLOADS}
    return {"HOME": str(home), "npm_config_offline": "true", **offline}


def shell(command: str) -> Call:
    return Call("bash", {"command": command, "description": "Run a command"})
