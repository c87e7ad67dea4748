"""pi, pointed at a scripted model."""

import json
from pathlib import Path

from ..conversation import Call

SETTINGS = {"defaultProvider": "rig", "defaultModel": "scripted", "quietStartup": True}
PRICES = {"input": 1000, "output": 5000, "cacheRead": 0, "cacheWrite": 0}  # For a million tokens.


def environment(home: Path, base_url: str) -> dict[str, str]:
    """Write the settings under `home`, and return all but PATH."""
    folder = home / ".pi" / "agent"
    folder.mkdir(parents=True, exist_ok=True)
    provider = {
        "baseUrl": f"{base_url}/v1",
        "api": "openai-completions",
        "apiKey": "fake-key",
        "models": [{"id": "scripted"}, {"id": "chosen", "reasoning": True, "cost": PRICES}],
    }
    (folder / "models.json").write_text(json.dumps({"providers": {"rig": provider}}))
    (folder / "settings.json").write_text(json.dumps(SETTINGS, indent=2))
    return {"HOME": str(home), "PI_OFFLINE": "1"}


def shell(command: str) -> Call:
    return Call("bash", {"command": command})
