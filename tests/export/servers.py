"""Private database servers, Spark and ZetaSQL, each started on first use and stopped at exit."""

import atexit
import functools
import importlib.util
import os
import platform
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

from tests.programs import NotInstalled, find_program


def _start(make_setup, make_server, stop_signal):
    """The folder of a new server, which listens only on a socket in there."""
    folder = tempfile.mkdtemp(prefix="treejit-")
    options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if os.geteuid() == 0:  # they refuse to run as the superuser
        shutil.chown(folder, "nobody")
        options["user"] = "nobody"
    subprocess.run(make_setup(folder), check=True, **options)
    server = subprocess.Popen(make_server(folder), **options)
    atexit.register(lambda: (server.send_signal(stop_signal), server.wait()))
    return folder


def _once_ready(connect, error):
    for _ in range(600):
        try:
            return connect()
        except error:
            time.sleep(0.1)
    return connect()


@functools.cache
def postgres():
    """A connection to a PostgreSQL with its default settings."""
    import psycopg

    initdb = Path(find_program("initdb", *Path("/usr/lib/postgresql").glob("*/bin")))
    folder = _start(
        lambda at: [initdb, "-D", f"{at}/data", "-U", "test", "-E", "UTF8", "--no-locale", "-N"],
        lambda at: [initdb.with_name("postgres"), "-D", f"{at}/data", "-k", at, "-h", "", "-F"],
        signal.SIGQUIT,
    )
    return _once_ready(
        lambda: psycopg.connect(host=folder, user="test", dbname="postgres", autocommit=True),
        psycopg.OperationalError,
    )


@functools.cache
def mariadb():
    """A connection to a MariaDB whose collation ignores case, accents and trailing spaces."""
    import pymysql

    install, server = find_program("mariadb-install-db"), find_program("mariadbd")
    folder = _start(
        lambda at: [install, "--no-defaults", f"--datadir={at}/data", f"--tmpdir={at}"],
        lambda at: [
            server, "--no-defaults", f"--datadir={at}/data", f"--socket={at}/socket",
            f"--tmpdir={at}", "--skip-networking",
            "--skip-grant-tables", "--max-allowed-packet=1G",
        ],
        signal.SIGKILL,
    )  # fmt: skip
    connection = _once_ready(
        lambda: pymysql.connect(unix_socket=f"{folder}/socket", autocommit=True),
        pymysql.OperationalError,
    )
    connection.query("CREATE DATABASE trees COLLATE utf8mb4_general_ci")
    connection.select_db("trees")
    return connection


def _quick_wasm_settings():
    """ZetaSQL is WebAssembly, which is slow to compile. Take the quick compiler, and a cache."""
    import wasmtime

    settings = wasmtime.Config()
    settings.cache = True
    if platform.machine() == "x86_64":
        winch = 2  # which only the C interface offers
        wasmtime._ffi.wasmtime_config_strategy_set(settings.ptr(), winch)
        settings.wasm_threads = True
    return settings


@functools.cache
def zetasql():
    """The service of ZetaSQL, Google's reference engine for BigQuery's language."""
    if not importlib.util.find_spec("zetasql"):
        raise NotInstalled("zetasql is not installed")
    from zetasql.core import ZetaSqlLocalService

    with mock.patch("zetasql.core.wasm_client.Config", _quick_wasm_settings):
        return ZetaSqlLocalService.get_instance()


@functools.cache
def spark():
    """A local session, in a time zone that has daylight saving."""
    find_program("java")
    if not importlib.util.find_spec("pyspark"):
        raise NotInstalled("pyspark is not installed")
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # a short run
        "spark.log.level": "OFF",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": tempfile.gettempdir(),
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
