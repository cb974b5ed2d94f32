"""DuckDB, shut off from extensions and the network, and text that stays text in its SQL."""

import glob
from functools import cache
from pathlib import Path

import duckdb


def connect() -> duckdb.DuckDBPyConnection:
    connection = _database().cursor()
    # The queries are plain scans, and optimizing one takes minutes at thousands of columns.
    connection.execute("PRAGMA disable_optimizer")
    return connection


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",  # or it spills into the working folder
        }
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    return database


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """Exactly that file: an absolute path is never a URL, and an escaped one never a pattern."""
    return literal(glob.escape(str(path.resolve())))
