"""The recipes for unattended runs, as today's manual and each release's print them."""

import json
import queue
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.conftest import missing
from tests.daemon.support import commit_all
from tests.docs.manuals import each_manual

pytestmark = each_manual
AGENT = """
    prompt=$(cat)
    case $prompt in
        Review*) echo '{"approved": true, "findings": []}' ;;
        Ask*) echo "QUESTION FOR THE PERSON: Which?" ;;
        Try*) echo "$prompt" ;;
        *) echo "$prompt" | head -n 1 | xargs touch; echo Done. ;;
    esac
"""
AGENTS = "".join(
    f"[agents.{name}]\ntype = 'command'\ncommand = {json.dumps(['sh', '-c', AGENT, '{access}'])}\n"
    f"[prices.{name}]\ninput = 0\noutput = 0\n"  # Or a budget in dollars would refuse it.
    for name in ("ann", "bob")
)


@pytest.fixture(autouse=True)
def project(machine):
    for tool in ("jq", "curl"):
        if not shutil.which(tool, path=machine.env["PATH"]):
            missing(tool, "install it")
    machine.configure(AGENTS)
    programs = {"make": "test ! -e broken", "systemd-inhibit": '"$@"', "gh": "cat > ~/body"}
    for name, script in programs.items():
        machine.write(machine.bin / name, f"#!/bin/sh\n{script}\n").chmod(0o700)
    machine.write("TODO.md", "- [ ] good\n")
    machine.write(".creche/config.toml", 'check = "make test"\n')
    commit_all(machine)
    machine.run("sh", "-c", "git init -q --bare ~/origin && git remote add origin ~/origin")


def pushed(machine):
    return machine.run("git", "ls-remote", "origin").stdout.split()[1::2]


def test_overnight_on_a_laptop(machine, manual):
    ended = machine.run("sh", "-ec", manual.block("sh", "systemd-inhibit"))
    assert ended.returncode == 0 and "Nothing needs you" in ended.stdout, ended.stderr


def test_cron_starts_no_run_beside_one_that_waits(machine, manual):
    machine.write("TODO.md", "- Ask me\n")
    script = machine.write("nightly.sh", manual.block("sh", "Last night's run"))
    assert "creche answer" in machine.run("sh", "-c", f"cd /; sh {script}").stdout
    assert machine.run("sh", script).returncode == 3 and len(machine.json("runs")) == 1


def test_a_ci_job_fails_with_its_summary_and_keeps_the_work(machine, manual):
    machine.write("TODO.md", "- good\n- broken\n")
    env = {"RUNNER_TEMP": str(machine.home), "GITHUB_STEP_SUMMARY": str(machine.home / "summary")}
    assert (
        machine.run("bash", "-ec", manual.block("sh", "GITHUB_STEP_SUMMARY"), env=env).returncode
        == 5
    )
    assert "1 of 2 tickets are merged" in (machine.home / "summary").read_text()
    assert len(pushed(machine)) == 2


def test_a_pull_request_has_the_report_as_its_body(machine, manual):
    ended = machine.run("sh", "-ec", manual.block("sh", "gh pr create --head"))
    assert ended.returncode == 0 and len(pushed(machine)) == 1, ended.stderr
    body = (machine.home / "body").read_text()
    assert "Nothing needs you" in body and "1 of 1 tickets are merged" in body


def test_a_phone_hears_of_a_question_that_an_outside_event_answers(machine, manual):
    messages = queue.Queue()

    class Phone(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.put(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Phone) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        notify = manual.block("toml", "ntfy.example")
        flow = manual.block("python", "Where is the preview deployed?")
        address = f"http://127.0.0.1:{server.server_port}"
        machine.configure(notify.replace("https://ntfy.example", address) + AGENTS)
        run_id = machine.json("run", machine.write("flow.py", flow), "--detach")["runId"]
        assert "Where is the preview deployed?" in messages.get(timeout=60)
        machine.run("sh", "-ec", manual.block("sh", "preview.example"), env={"run": run_id})
        assert "https://preview.example" in machine.json("watch", run_id)["output"]
