"""A private PostgreSQL on loopback, run by an unprivileged user."""

import contextlib
import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil

PASSWORD = "scratch-Pa55word"


def programs():
    """The folder of PostgreSQL's server programs, or None."""
    found = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = self._url("postgres")
        self._folder = folder
        self._numbers = itertools.count()

    def fresh_url(self):
        import psycopg

        name = f"scratch{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self.run("pg_ctl", "start", "-D", "data", "-w", "-l", "log", "-o", options)

    def crash(self):
        self.run("pg_ctl", "stop", "-D", "data", "-w", "-m", "immediate")

    @contextlib.contextmanager
    def frozen(self):
        server = psutil.Process(
            int(Path(self._folder, "data/postmaster.pid").read_text().split()[0])
        )
        with contextlib.ExitStack() as thaw:
            server.suspend()
            thaw.callback(server.resume)
            for child in server.children():
                child.suspend()
                thaw.callback(child.resume)
            yield

    def run(self, program, *arguments):
        user = {"user": "nobody", "extra_groups": []} if os.getuid() == 0 else {}
        argv = [programs() / program, *arguments]
        env = {"PATH": os.defpath}
        subprocess.run(argv, cwd=self._folder, env=env, check=True, capture_output=True, **user)

    def _url(self, database):
        return f"postgresql://creche:{PASSWORD}@127.0.0.1:{self.port}/{database}"


@contextlib.contextmanager
def private_postgres():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if os.getuid() == 0:
            shutil.chown(folder, "nobody")
        server = Postgres(folder)
        options = ["--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"]
        server.run("initdb", "-D", "data", "-U", "creche", *options)
        server.start()
        try:
            yield server
        finally:
            with contextlib.suppress(subprocess.CalledProcessError):
                server.crash()
