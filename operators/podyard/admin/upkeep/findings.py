"""The result of one check of `podyard doctor`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class DoctorFinding:
    level: Literal["ok", "warn", "FAIL"]
    subject: str
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        remedy = f"\n      Remedy: {self.remedy}" if self.remedy else ""
        return f"{self.level:5} {self.subject}: {' '.join(self.detail.split())}{remedy}"
