"""Secrets with special characters, and a search for leaks that shares no code with the masker.

Each secret has a random marker of letters and digits on both sides of its special characters. No text escape changes a
marker, so the search needs to decode only base64 and hex, and it also finds a secret that is partly masked.
"""

import base64
import json
import random
import re
import string

_random = random.Random(4)
MARKS = ["".join(_random.choices(string.ascii_letters + string.digits, k=12)) for _ in range(18)]
_mark = iter(MARKS).__next__
PIN = "7Qz"


def _new_secret():
    return f"{_mark()}@/\"\\' <&Пароль{_mark()}"


_plain = _new_secret()
CONNECTIONS = {
    "canary_db": {
        "conn_type": "postgres",
        "host": "db.company.example",
        "port": 5432,
        "schema": "ledger",
        "login": "etl",
        "password": _new_secret(),
        "extra": json.dumps({"sslmode": "require", "innocent": _new_secret()}),
    },
}
VARIABLES = {
    "canary_plain": _plain,
    "canary_longer": _plain + _mark(),
    "canary_lines": f"{_new_secret()}\n  {_mark()} второй\r\n{_mark()}\n",
    "canary_json": json.dumps({"inner": {"word": _new_secret()}}),
    "canary_pin": PIN,
    "canary_leaks": json.dumps({"batch": "weekly-totals", "api_key": _mark()}),
}
API_TOKEN, ANOTHER_TEAMS = _mark(), _mark()


def plant(put, team="data_engineering"):
    for name, fields in CONNECTIONS.items():
        put(f"connections/{team}/{name}", **fields)
    for name, value in VARIABLES.items():
        put(f"variables/{team}/{name}", value=value)


def leaks(text):
    """Returns the lines that hold part of a secret."""
    return [line for line in text.splitlines() if _shows_mark(line) or f"pin is {PIN}" in line]


def _shows_mark(line):
    decodings = [line]
    for run in re.findall(r"[A-Za-z0-9+/_-]{16,}", line):
        for start in range(4):
            whole = run[start : len(run) - (len(run) - start) % 4]
            decodings.append(base64.b64decode(whole.replace("-", "+").replace("_", "/")).decode("latin-1"))
    return any(mark in reading or mark.encode().hex() in reading for mark in MARKS for reading in decodings)
