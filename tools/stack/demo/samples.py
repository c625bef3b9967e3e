"""Made-up data for the reference DAGs to load, by its path in the serving pod's /files."""

import json
from datetime import date, timedelta
from email.message import EmailMessage

MONTHS = (1, 2)


def ledger() -> dict[str, str]:
    def export(month: int) -> str:
        rows = (
            f"{month}{day:03};2026-{month:02}-{day:02};{4000 + day % 5 * 100};Tromsø varehus;{day * 137},{day * 3:02}"
            for day in range(1, 26)
        )
        return "\n".join(["entry;day;account;text;amount", *rows, ""])

    return {f"share/exports/2026/ledger-{month:02}.csv": export(month) for month in MONTHS}


def statements() -> dict[str, str]:
    def mail(month: int) -> str:
        message = EmailMessage()
        message["From"], message["To"] = "statements@bank.example", "loader@company.example"
        message["Subject"] = f"Statement for 2026-{month:02}"
        message["Date"] = f"28 {date(2026, month, 28):%b} 2026 06:00:00 +0000"
        message["Message-ID"] = f"<statement-{month}@bank.example>"
        message.set_content("The statement is attached.")
        rows = (f"T{month}{day:03},2026-{month:02}-{day:02},{day * 91 - 400}.{day * 7:02}" for day in range(1, 11))
        table = "\n".join(["reference,day,amount", *rows, ""])
        message.add_attachment(table.encode(), "text", "csv", filename=f"statement-{month:02}.csv")
        return message.as_string()

    return {f"inbox/{month}.eml": mail(month) for month in MONTHS}


def rates() -> dict[str, str]:
    rows = [
        {"currency": currency, "day": str(date(2026, 1, 5) + timedelta(day)), "rate": round(rate + day / 2000, 4)}
        for day in range(50)
        for currency, rate in {"NOK": 11.7325, "SEK": 11.0412, "DKK": 7.4601, "GBP": 0.8533, "USD": 1.0874}.items()
    ]
    return {"api/rates.json": json.dumps(rows)}
