"""Real PostgreSQL and Redis on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.needs import program
from tests.support.processes import free_port, is_listening, wait_until


class Postgres:
    def __init__(self):
        self._pg_ctl, self.port = program("pg_ctl"), free_port()
        self._folder = Path(tempfile.mkdtemp())
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._control(
            "initdb", "-o", "--auth=trust --username=postgres --encoding=UTF8 --no-locale --no-sync"
        )
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder}"
        self._control("start", "-l", self._folder / "log", "-o", options)

    def stop(self):
        self._control("stop", "-m", "immediate")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        name, server = f"test_{uuid.uuid4().hex}", f"postgresql://postgres@127.0.0.1:{self.port}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _control(self, *arguments):
        command = [self._pg_ctl, "-D", self._folder / "data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL
        )


class Redis:
    def __init__(self):
        self._program, self.port = program("redis-server"), free_port()
        self.start()

    def url(self, number=0):
        return f"redis://127.0.0.1:{self.port}/{number}"

    def start(self):
        command = [self._program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port), what="Redis")

    def stop(self):
        self._process.kill()
        self._process.wait()
