"""The daemon's own log is bounded."""

from creche.protocol.base.limits import LOG_PART_BYTES


def test_a_long_log_loses_its_middle(machine):
    machine.configure("")
    log = machine.state / "daemon.log"
    log.write_text("first\n" + "error\n" * (LOG_PART_BYTES // 5) + "last\n")
    machine.json("runs")
    text = log.read_text()
    assert text.startswith("first\n") and text.endswith("last\n")
    assert "bytes are left out" in text and len(text) < LOG_PART_BYTES / 4
