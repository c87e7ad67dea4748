"""Qwen Code, pointed at a scripted model."""

import json
from pathlib import Path

from ..conversation import Call

SETTINGS = {
    "security": {"auth": {"selectedType": "openai"}},
    "general": {"enableAutoUpdate": False},
    # Each of these would make requests of its own.
    "ui": {"enableFollowupSuggestions": False},
    "memory": {"enableManagedAutoMemory": False, "enableAutoSkill": False},
    "privacy": {"usageStatisticsEnabled": False},
}


def environment(home: Path, base_url: str) -> dict[str, str]:
    """Write the settings under `home`, and return all but PATH."""
    (home / ".qwen").mkdir(parents=True, exist_ok=True)
    (home / ".qwen" / "settings.json").write_text(json.dumps(SETTINGS, indent=2))
    return {
        "HOME": str(home),
        "OPENAI_BASE_URL": f"{base_url}/v1",
        "OPENAI_API_KEY": "fake-key",
        "OPENAI_MODEL": "scripted",
    }


def shell(command: str) -> Call:
    return Call("run_shell_command", {"command": command, "is_background": False})
