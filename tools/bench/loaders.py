"""Compares the loaders with dlt and plain pyarrow. Each figure is for a new process and an empty destination.

`python -m tools.bench.loaders ROWS` tries it at a smaller size.
"""

import compileall
import csv
import json
import os
import random
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from xml.sax.saxutils import escape

from tools.servers import postgres, rest

PODYARD = Path(sys.executable).with_name("podyard")
PEERS = Path(__file__).with_name("loader_peers.py")
TYPES = {"id": "integer", "account": "text", "customer": "text", "city": "text", "amount": "decimal(18,2)"}
TYPES |= {"quantity": "integer", "day": "date", "at": "timestamp", "paid": "boolean", "note": "text"}
DECLARED = f"columns={json.dumps(TYPES)}"
PAGES, PAGE_ROWS, PAGE_SECONDS = 200, 100, 0.02


def payments(count):
    rng = random.Random(count)
    cities = ["Москва", "Тверь", "Bodø", "Tromsø", "Nîmes", "Orléans", "Paris", "Oslo"]
    words = ["invoice", "refund", "rent", "salary", "avgift", "loyer", "оплата", "contract", "monthly,", "fee"]
    for number in range(count):
        at = datetime(2024, 1, 1) + timedelta(seconds=rng.randrange(31_000_000))
        yield {
            "id": number,
            "account": f"{rng.randrange(10**12):016}",
            "customer": f"Customer {rng.randrange(50_000)}",
            "city": rng.choice(cities),
            "amount": f"{rng.randrange(10**6)}.{rng.randrange(100):02}",
            "quantity": rng.randrange(500),
            "day": str(at.date()),
            "at": str(at),
            "paid": rng.choice(["true", "false"]),
            "note": " ".join(rng.choices(words, k=8)),
        }


def write_input(path, count):
    rows = payments(count)
    if path.suffix == ".xlsx":
        from openpyxl import Workbook

        sheet = (book := Workbook(write_only=True)).create_sheet()
        sheet.append(list(TYPES))
        for row in rows:
            sheet.append(list(row.values()))
        book.save(path)
        return path
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            (writer := csv.DictWriter(file, TYPES)).writeheader()
            writer.writerows(rows)
        elif path.suffix == ".jsonl":
            file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
        elif path.suffix == ".json":
            file.writelines(f"{',' if row['id'] else '['}{json.dumps(row, ensure_ascii=False)}" for row in rows)
            file.write("]")
        else:
            file.write("<rows>")
            for row in rows:
                file.write(f"<row>{''.join(f'<{k}>{escape(str(v))}</{k}>' for k, v in row.items())}</row>\n")
            file.write("</rows>")
    return path


@dataclass
class Timing:
    wall: float
    cpu: float
    mib: float

    def __str__(self):
        return f"{self.wall:.2f} s, {self.cpu:.2f} CPU s, {self.mib:.0f} MiB"


class Runner:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server

    def ours(self, source, rows, *settings, to_postgres=False, repeats=3):
        options = [word for setting in settings for word in ("--set", setting)]
        options += ["--table", "payments"] if to_postgres else []
        return self._median([PODYARD, "load", *options, source], to_postgres, repeats, rows)

    def peer(self, name, source, to_postgres=False, repeats=3):
        return self._median([sys.executable, PEERS, name, source], to_postgres, repeats, None)

    def _median(self, command, to_postgres, repeats, rows):
        runs = [self._once(command, to_postgres, rows) for _ in range(repeats)]
        return Timing(*map(statistics.median, zip(*runs, strict=True)))

    def _once(self, command, to_postgres, rows):
        with TemporaryDirectory(dir=self.folder) as home, TemporaryFile("w+") as output:
            destination = self.server.database() if to_postgres else f"{home}/out"
            environment = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": home}
            started = time.perf_counter()
            child = subprocess.Popen([*command, destination], stdout=output, stderr=output, env=environment, cwd=home)
            _, status, usage = os.wait4(child.pid, 0)
            wall, child.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
            output.seek(0)
            printed = output.read()
        if child.returncode:
            raise RuntimeError(f"{command} failed:\n{printed[-3000:]}")
        if to_postgres:
            postgres.query(self.server.url(), f"DROP DATABASE {destination.rpartition('/')[2]} WITH (FORCE)")
        if rows is None:
            return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        result = json.loads(printed.splitlines()[-1])
        assert result["rows"] == rows, printed
        return wall, usage.ru_utime + usage.ru_stime, result["peak_memory_mib"]


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def compare(work, ours, name, peer, goal):
    row(work, ours, f"{name}: {peer}", f"{peer.wall / ours.wall:.1f}x as fast", f"{goal}x")


def compare_with_peers(run, rows):
    large, small = write_input(run.folder / "large.csv", rows), write_input(run.folder / "small.csv", 10)
    row("Work", "Podyard", "Peer", "Ratio", "Goal")
    row(*["---"] * 5)
    work = f"{rows:,}-row CSV ({large.stat().st_size / 1e6:.0f} MB) to Parquet"
    ours = run.ours(large, rows, DECLARED, repeats=7)
    compare(work, ours, "dlt, duckdb reader", run.peer("dlt_duckdb", large, repeats=7), 2)
    bare = run.peer("bare_pyarrow", large)
    row("The same", ours, f"bare pyarrow: {bare}", f"{ours.cpu / bare.cpu:.2f}x the CPU", "at most 1.4x")
    plain = run.ours(large, rows, DECLARED, "profile=false")
    row("The same", ours, f"Podyard, no profile: {plain}", f"{ours.cpu / plain.cpu:.2f}x the CPU", "at most 1.02x")

    names = ("dlt_duckdb", "dlt_arrow_csv", "dlt_arrow_adbc")
    best = min(names, key=lambda name: run.peer(name, large, True, repeats=1).wall)
    ours = run.ours(large, rows, DECLARED, to_postgres=True)
    compare("The same to PostgreSQL", ours, f"best of three, {best}", run.peer(best, large, True), 2)
    default = run.peer("dlt_default", large, repeats=1)
    compare("No types declared, to Parquet", run.ours(large, rows), "dlt, default", default, 10)
    peers = {name: run.peer(name, small, repeats=5) for name in ("dlt_duckdb", "dlt_arrow_csv", "dlt_default")}
    best = min(peers, key=lambda name: peers[name].wall)
    compare("10 rows", run.ours(small, 10, repeats=5), f"best of three, {best}", peers[best], 2)

    records = list(payments(PAGES * PAGE_ROWS))
    pages = [json.dumps({"data": records[start : start + PAGE_ROWS]}) for start in range(0, len(records), PAGE_ROWS)]

    def answer(request):
        time.sleep(PAGE_SECONDS)
        number = int(request.query["page"])
        body = pages[number - 1] if number <= PAGES else '{"data": []}'
        return rest.Reply(body, headers={"Content-Type": "application/json"})

    with rest.answering(answer) as api:
        ours = run.ours(f"rest+{api.url}/payments", len(records), "paging=page")
        compare(f"{PAGES} pages at 20 ms", ours, "dlt, rest_api", run.peer("dlt_rest", f"{api.url}/payments"), 5)


def by_format(run, rows):
    row("To Parquet, no types declared", f"{rows // 10:,} rows", f"{rows:,} rows")
    row(*["---"] * 3)
    for suffix in ("csv", "jsonl", "xml", "json"):
        files = {count: write_input(run.folder / f"{count}.{suffix}", count) for count in (rows // 10, rows)}
        row(suffix, *(run.ours(file, count, repeats=1) for count, file in files.items()))
        if suffix == "csv":
            with rest.serve(run.folder) as web:
                row("csv over HTTP", *(run.ours(f"{web.url}/{f.name}", n, repeats=1) for n, f in files.items()))
        for file in files.values():
            file.unlink()
    row("xlsx", run.ours(write_input(run.folder / "book.xlsx", rows // 10), rows // 10, repeats=1), "")


def main(rows=2_000_000):
    # The package is compiled first, because an installed package and the peers have bytecode too.
    compileall.compile_dir(Path(__file__).parents[2] / "operators", quiet=1)
    with TemporaryDirectory() as name, postgres.serve(Path(name), durable=True) as server:
        run = Runner(Path(name), server)
        compare_with_peers(run, rows)
        print()
        by_format(run, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
