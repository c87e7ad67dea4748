"""What a project says of its sandbox. A run journals it as it starts."""

from creche.protocol.base.record import Record


class SandboxSettings(Record, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The table `[sandbox]` of `.creche/config.toml`."""

    writable: tuple[str, ...] = ()  # More folders. Each is absolute, or begins with `~`.
    network: bool | None = None  # With None, only a check that is seen to need it has it.
