"""A log keeps its two ends, and every reader goes on across the gap."""

import json
import re

import pytest

from creche import Shell
from creche.actors.api import transcripts
from creche.actors.system import log_files
from creche.actors.system.command import Capture
from creche.actors.system.exchange import ProgramExchange
from creche.actors.system.output import Log, read_chunk
from creche.actors.system.secrets import Secrets
from creche.protocol import wire
from creche.protocol.base.limits import KEPT_OUTPUT_BYTES
from creche.protocol.present.transcript import Entry

PART = 1000
KEY = "Zq8xV2kLw9RtY4nB7mJc3HdF"
SECRETS = Secrets({"API_KEY": KEY})
GAP = re.compile(r"\[creche\] ([\d,]+) bytes are left out here.*\n")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(log_files, "LOG_PART_BYTES", PART)


def write(path, text):
    data = text.encode()
    with Log(path, SECRETS) as log:
        for start in range(0, len(data), 37):
            log.write(data[start : start + 37])


def read(path, offset=0):
    text = ""
    while (chunk := read_chunk(path, offset)).text:
        text += chunk.text
        offset = chunk.offset
    return text, offset


def on_disk(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("separator", ["\n", ""])
def test_both_ends_are_kept_and_the_gap_is_counted(tmp_path, separator):
    path = tmp_path / "a.log"
    lines = [f"{number} é {KEY}{separator}" for number in range(2000)]
    for launch in range(0, 2000, 100):
        write(path, "".join(lines[launch : launch + 100]))
    whole = SECRETS.hide("".join(lines))
    text, offset = read(path)
    head, lost, tail = GAP.split(text)
    assert whole.startswith(head) and whole.endswith(tail)
    assert len(head.encode()) >= PART and len(tail.encode()) >= PART
    assert len((head + tail).encode()) + int(lost.replace(",", "")) == offset
    assert offset == log_files.size_of(path) == len(whole.encode())
    assert on_disk(tmp_path) < (3.3 if separator else 6.3) * PART
    assert read(path, -9)[0] == whole[-9:]


def test_a_reader_that_keeps_up_misses_nothing(tmp_path):
    path = tmp_path / "a.log"
    lines = [f"line {number}\n" for number in range(1000)]
    offset = 0
    for line in lines:
        write(path, line)
        text, offset = read(path, offset)
        assert text == line


def test_an_agents_events_stay_whole_on_both_sides_of_the_gap(tmp_path):
    path = tmp_path / "a.log"
    write(path, "".join(json.dumps({"n": number}) + "\n" for number in range(2000)))

    def transcribe(line):
        return [Entry("problem", str(json.loads(line)["n"]))]

    size = log_files.size_of(path)
    texts = []
    offset = 0
    while offset < size:
        entries, offset = transcripts._read(path, offset, size, transcribe, is_over=False)
        texts += [entry.text for entry in entries]
    [gap] = [index for index, text in enumerate(texts) if "left out" in text]
    assert texts[:gap] == list(map(str, range(gap)))
    assert texts[gap + 1 :] == list(map(str, range(2000 - len(texts[gap + 1 :]), 2000)))


async def test_a_tasks_log_and_transcript_are_served_across_the_gap(lab):
    async def process(inputs, ctx):
        await ctx.task(Shell("seq 200000"))

    async with lab.open():
        task = f"{(await lab.run(process)).run_id}-1"
        chunks = []

        async def emit(chunk):
            chunks.append(chunk)

        await lab.root.api.stream(wire.Logs(task, follow=True), emit)
        logged = "".join(chunk.text for chunk in chunks)
        chunks.clear()
        await lab.root.api.stream(wire.Transcript(task, follow=True), emit)
        shown = "\n".join(entry.text for chunk in chunks for entry in chunk.entries)
    for text in (logged, shown):
        assert "1\n2\n3\n" in text and "\n199999\n200000" in text and "\n100000\n" not in text
        assert text.count("bytes are left out here") == 1


def test_a_plain_log_is_trimmed_under_its_writer(tmp_path, monkeypatch):
    monkeypatch.setattr(log_files, "_TRIMMED_END_BYTES", 100)
    path = tmp_path / "daemon.log"
    with path.open("a", buffering=1) as log:
        log.writelines(f"line {number}\n" for number in range(1000))
        log_files.trim(path)
        log.write("later\n")
    head, _, tail = GAP.split(path.read_text())
    assert head.startswith("line 0\n") and tail.endswith("line 999\nlater\n")
    assert re.fullmatch(r"(line \d+\n){15,25}later\n", head + tail)


@pytest.mark.parametrize("shift", range(0, len(KEY), 5))
def test_no_cut_of_a_result_leaves_part_of_a_secret(shift):
    printed = b"." * shift + f"{KEY} ".encode() * (KEPT_OUTPUT_BYTES // 20) + b"." * shift
    capture = Capture(SECRETS)
    capture.add(printed)
    exchange = ProgramExchange()
    exchange.hear_stderr(printed)
    for text in (capture.text, exchange.stderr_tail.decode()):
        rest = re.sub(r"\[.*?\]", "", SECRETS.hide(text))
        assert "left out" in text and set(rest) <= set(". \n")
