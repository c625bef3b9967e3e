"""Decides whether `1,234` is a fraction or grouped thousands, from other values of files in the same dialect."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from podyard.loaders.columns.values import Place, Style, example, matches
from podyard.loaders.errors import TerminalError

OTHER = {".": ",", ",": "."}
MINUS = "-−–"
AMBIGUOUS = rf"^[{MINUS}+(]?[1-9]\d{{0,2}}[.,]\d{{3}}[-+)]?$"


class DecimalMark:
    """Collects the evidence for the decimal mark of one column, from files of one dialect."""

    def __init__(self, column: str, style: Style, chosen: str | None):
        self.column, self.style, self.chosen, self.mark = column, style, chosen, chosen
        self.fraction_marks: set[str] = set()
        self.group_marks: set[str] = set()
        self.ambiguous: dict[str, tuple[str, str]] = {}
        """The location and the text of one ambiguous value for each mark."""

    def observe(self, text: pa.Array, fits: dict[str, pa.Array], place: Place) -> None:
        """Records the marks that the values use. `fits` is a mask, for each mark, of the numbers valid with it."""
        if not any(fit.true_count for fit in fits.values()):
            return
        is_ambiguous = matches(text, AMBIGUOUS)
        for sign in ".,":
            has_sign = pc.match_substring(text, sign)
            if sign not in self.ambiguous and (unclear := pc.and_(has_sign, is_ambiguous)).true_count:
                self.ambiguous[sign] = example(text, unclear, place)
            clear = pc.and_not(has_sign, is_ambiguous)
            if sign in fits and pc.and_(clear, fits[sign]).true_count:
                self.fraction_marks.add(sign)
            if OTHER[sign] in fits and pc.and_(clear, fits[OTHER[sign]]).true_count:
                self.group_marks.add(sign)

    def resolve(self, others: Sequence["DecimalMark"]) -> bool:
        """Chooses the mark. `others` is empty until the input ends, and False means that more input is needed."""
        marks = self.fraction_marks | {OTHER[mark] for mark in self.group_marks}
        if self.chosen or len(marks) == 1:
            self.mark = self.chosen or marks.pop()
        elif self.ambiguous and not others:
            return False
        elif self.ambiguous:
            self.mark = None if marks or len(self.ambiguous) > 1 else self._mark_from(others)
            if self.mark is None:
                place, text = next(iter(self.ambiguous.values()))
                raise TerminalError(
                    f"{place}, column {self.column!r}: {text!r} is ambiguous: it may be a fraction or grouped "
                    "thousands. Set decimal_mark to '.' or ','"
                )
        return True

    def _mark_from(self, others: Sequence["DecimalMark"]) -> str | None:
        """Infers the mark from other columns. Grouping needs firm evidence, because a mistake is thousandfold."""
        (mark,) = self.ambiguous
        fractions = {mark for other in others for mark in other.fraction_marks}
        groups = {mark for other in others for mark in other.group_marks}
        point_is_usual = self.style is not Style.REGIONAL
        if mark in groups:
            return None if mark in fractions else OTHER[mark]
        if fractions == {mark} or (point_is_usual and "," not in fractions and (mark == "." or fractions)):
            return mark if mark in fractions else "."
        return None
