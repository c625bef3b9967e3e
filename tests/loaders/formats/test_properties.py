"""Writes random tables in random dialects with independent code, and checks that they read back unchanged."""

import csv
import io
import json
import random
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from xml.sax.saxutils import escape

import pytest

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats import delimited, text
from tests.loaders.formats.reading import load
from tests.loaders.formats.test_excel import saved, workbook

MAKERS = {
    "integer": lambda rng: rng.randint(-(10 ** rng.randint(1, 14)), 10 ** rng.randint(1, 14)),
    "decimal(20,2)": lambda rng: Decimal(rng.randint(-(10**6), 10 ** rng.randint(1, 12))).scaleb(-2),
    "date": lambda rng: date(1950, 1, 1) + timedelta(rng.randrange(40_000)),
    "timestamp": lambda rng: datetime(1950, 1, 1) + timedelta(seconds=rng.randrange(2**32)),
    "boolean": lambda rng: rng.random() < 0.5,
    "text": lambda rng: "я" + "".join(rng.choices('ab ø,;\t|""\n\'\\<&0😀', k=rng.randrange(12))),
}
FIRST = {
    "integer": 1_234_567,
    "decimal(20,2)": Decimal("1234.56"),
    "date": date(2024, 4, 25),
    "timestamp": datetime(2024, 4, 25, 1, 2, 3),
}
"""A row of these values resolves every ambiguous number and date format."""
MONEY_TABLE = ["integer", "date", "text", "decimal(20,2)", "decimal(20,2)"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that the edges of blocks fall inside quotes, line ends and characters."""
    monkeypatch.setattr(text, "BATCH_BYTES", 701)
    monkeypatch.setattr(delimited, "TAIL_BYTES", 400)


def random_table(rng):
    kinds = {
        f"{rng.choice(['Сумма', 'Beløp', 'coût total'])} {n}": rng.choice(list(MAKERS))
        for n in range(rng.randint(2, 6))
    }
    rows = [
        [None if rng.random() < 0.1 else MAKERS[kind](rng) for kind in kinds.values()] for _ in range(rng.randrange(80))
    ]
    rows.insert(rng.randint(0, len(rows)), [FIRST.get(kind) or MAKERS[kind](rng) for kind in kinds.values()])
    return kinds, [row for row in rows if any(value is not None for value in row)]


def random_spelling(rng):
    group, mark = rng.choice([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("\u202f", ","), ("'", ".")])
    day = rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y"])
    signs = str.maketrans({",": group, ".": mark, "-": rng.choice("-−")})

    def spell(value):
        if isinstance(value, date):
            return value.strftime(day + " %H:%M:%S" * isinstance(value, datetime))
        return f"{value:,}".translate(signs) if type(value) in (int, Decimal) else value

    return spell


def as_csv(rng, kinds, rows):
    stream, spell, end = io.StringIO(), random_spelling(rng), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(stream, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator=end)
    trailing = [None] * (rng.random() < 0.2)
    if rng.random() < 0.3:
        writer.writerow(["Monthly report"] + [None] * rng.choice([0, len(kinds) - 1]))
        writer.writerow([])
    for row in [list(kinds), *rows]:
        writer.writerow([*map(spell, row), *trailing])
        if rng.random() < 0.03:
            writer.writerow(rng.choice([[], [None] * len(kinds)]))
    return (rng.choice(["", "\ufeff"]) + stream.getvalue().removesuffix(rng.choice(["", end]))).encode()


def as_json(rng, kinds, rows):
    def spell(value):
        return (
            str(value)
            if isinstance(value, Decimal)
            else json.dumps(value, default=str, ensure_ascii=rng.random() < 0.5)
        )

    records = ["{" + ",".join(f'"{k}": {spell(v)}' for k, v in zip(kinds, row, strict=True)) + "}" for row in rows]
    return rng.choice(["\n".join(records), f"[{','.join(records)}]", f'{{"data": [{" , ".join(records)}]}}']).encode()


def as_xml(rng, kinds, rows):
    spell = random_spelling(rng)
    tags = [name.replace(" ", "_") for name in kinds]
    cells = [
        [f"<{t}>{'' if v is None else escape(str(spell(v)))}</{t}>" for t, v in zip(tags, row, strict=True)]
        for row in rows
    ]
    return ("<rows>" + "\n".join(f"<row>{''.join(row)}</row>" for row in cells) + "</rows>").encode()


def as_xlsx(rng, kinds, rows):
    return saved(workbook(list(kinds), *rows))


@pytest.mark.parametrize(("write", "count"), [(as_csv, 100), (as_json, 30), (as_xml, 20), (as_xlsx, 15)])
def test_a_random_table_reads_back(write, count):
    for seed in range(count):
        rng = random.Random(seed)
        kinds, rows = random_table(rng)
        result = load(write(rng, kinds, rows), "export", columns=rng.choice([{}, kinds]))
        assert [name.replace("_", " ") for name in result.types] == list(kinds), seed
        assert [list(row.values()) for row in result.table.to_pylist()] == rows, seed


def report(rng):
    """A table as a reporting tool writes it, with or without lines that are not data, and the table's own rows."""
    kinds = dict(zip(["Entry", "Day", "Payee", "Amount", "Tax"], MONEY_TABLE, strict=True))
    kinds = {name: kind for name, kind in kinds.items() if name in ("Payee", "Amount") or rng.random() < 0.6}
    rows = [[MAKERS[kind](rng) for kind in kinds.values()] for _ in range(rng.choice([1, 2, 5, 30, 90]))]
    rows.insert(0, [FIRST.get(kind, "Acme") for kind in kinds.values()])
    lines = [list(kinds), *rows]

    def total(summed, label):
        cells = [sum(column) if isinstance(column[0], Decimal) else None for column in zip(*summed, strict=True)]
        cells[rng.choice([0, list(kinds).index("Payee")])] = label
        return cells

    labels = ["Total", "Subtotal", "Total amount", "Итого:", "Sum", "Razem", "合計", None]
    extras = [extra for extra in ("subtotal", "total", "closing", "table") if rng.random() < 0.2]
    if "subtotal" in extras and len(rows) > 2:
        place = rng.randrange(2, len(rows))
        lines.insert(place + 1, total(rows[:place], rng.choice(labels[:5])))
    if "total" in extras:
        lines.append(total(rows, rng.choice(labels)))
    if "closing" in extras:
        lines += [[], total(rows[:1], "Closing balance")]
    if "table" in extras:
        lines += [[], [f"Other {name}" for name in kinds], *rows[:2]]
    titles = rng.choice([[], [["Monthly report"]], [["Report", None], []], [["Account", "Main"], ["Unit", "EUR"], []]])
    return [*titles, *lines], list(kinds), rows, bool(extras or len(titles) == 3)


def test_a_random_report_gives_its_exact_table_or_a_refusal():
    refused = 0
    for seed in range(400):
        rng = random.Random(seed)
        lines, names, rows, may_refuse = report(rng)
        stream, spell = io.StringIO(), random_spelling(rng)
        dialect = {"delimiter": rng.choice(",;\t|"), "lineterminator": rng.choice(["\n", "\r\n"])}
        dialect |= rng.choice([{}, {"quoting": csv.QUOTE_ALL}, {"quoting": csv.QUOTE_ALL, "quotechar": "'"}])
        csv.writer(stream, **dialect).writerows(map(spell, line) for line in lines)
        try:
            table = load(stream.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))).table
        except TerminalError as error:
            assert may_refuse, (seed, error)
            refused += 1
        else:
            assert (table.column_names, [list(row.values()) for row in table.to_pylist()]) == (names, rows), seed
    assert 100 < refused < 300


def test_arrow_and_the_exact_parser_agree_on_any_text(monkeypatch):
    def outcome(content):
        result = load(
            content, delimiter=",", header_line=1, footer_rows=0, max_rejects=99, columns=dict.fromkeys("ab", "text")
        )
        return result.rows, result.rejects

    rng = random.Random(0)
    cells = ["x", "", '"x,\ny"', '""', ' "x"', '"x" ', 'x"', '"x', '"x""', " ", '"x"y', '  "', '"\r"', "x,"]
    rows = [
        [",".join(rng.choices(cells, k=2)) + rng.choice(["\n", "\r\n", "\r"]) for _ in range(3)] for _ in range(400)
    ]
    texts = ["a,b\n" + "".join(each) for each in rows]
    with_arrow = list(map(outcome, texts))
    monkeypatch.setattr(delimited._CsvParser, "_parse_with_arrow", lambda *_: None)
    assert with_arrow == list(map(outcome, texts))


@pytest.mark.parametrize(("write", "count"), [(as_csv, 80), (as_json, 60), (as_xml, 60), (as_xlsx, 30)])
def test_a_damaged_file_is_read_or_refused_but_never_crashes(write, count):
    refused = count
    for seed in range(count):
        rng = random.Random(seed)
        content = bytearray(write(rng, *random_table(rng)))
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(min(len(content), rng.choice([40, 10**6])) + 1)
            content[start : start + rng.choice([0, 1, 1, 30])] = rng.choices(b'",;\n{}[]<>/:1. ', k=rng.randrange(3))
        with suppress(TerminalError):
            load(bytes(content), "export")
            refused -= 1
    assert refused > count // 10
