"""The read options as a part of an input's identity: what was read from it, and how."""

import hashlib

from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.ledger import Load, Recorded

_SELECTING = {"sheet", "members", "records"}
_PERMITTING = {"archive_password", "max_rejects", "limits"}
"""These options decide whether a file can be read, and never which rows it gives."""


class ReadIdentity:
    def __init__(self, options: ReadOptions) -> None:
        # An option at its default is left out, so a release that adds an option changes no hash.
        self.options_hash = _hashed(options.model_dump_json(exclude_defaults=True, exclude=_PERMITTING))
        self._format_1_hash = _hashed(options.model_dump_json(exclude_defaults=True))
        self.selection: dict[str, str] = options.model_dump(include=_SELECTING, exclude_defaults=True)

    def matches(self, recorded: Recorded) -> bool:
        """Whether the options are known to give the recorded rows. If not, only the rows themselves can tell."""
        known = (recorded.load.options, recorded.entry.equivalent_options)
        return self.options_hash in known or self._format_1_hash in known

    def selects_another_part(self, load: Load) -> bool:
        """A load that recorded no selection is taken to have read whole files."""
        return self.selection != (load.selection or {})


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
