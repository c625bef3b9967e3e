"""Attachments in a mailbox.

Sender and subject are matched here and not by the server, since servers differ on encoded and non-ASCII text. A
part's key holds its hash, so the parts are brought to disk while they are listed.
"""

import hashlib
import imaplib
import logging
import re
import time
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import timedelta
from email.message import Message
from email.utils import parseaddr
from fnmatch import fnmatchcase
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from podyard.loaders.errors import TerminalError, TransientError
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources import mime
from podyard.loaders.sources.content_types import data_suffix, typed_file
from podyard.loaders.sources.globbing import match_names
from podyard.loaders.sources.imap_client import Folder, day, open_folder
from podyard.loaders.sources.spec import ImapSource

log = logging.getLogger(__name__)

_AT_ONCE = 8 * 2**20
_DECORATION = re.compile(r"image/.*|.*(pkcs7|pgp)-signature|application/pgp-keys|text/((x-)?vcard|calendar)")
_OUTLOOK = re.compile(r"winmail\.dat|.*\.(msg|p7m)", re.I)


class ImapMailbox(Source):
    def __init__(self, spec: ImapSource) -> None:
        self._spec = spec
        self._spool = TemporaryDirectory(prefix="podyard-mail-")
        self._items: dict[str, Item] = {}
        self._keys_by_uid: dict[int, set[str]] = {}
        self._arrivals: dict[int, float] = {}
        self._validity: bytes | None = None
        self.notes: list[str] = []
        self.consumes = spec.move_to is not None or (spec.mark_seen and spec.unseen)

    def items(self) -> list[Item]:
        with open_folder(self._spec) as folder:
            self._validity = folder.validity
            for uid, mail in _download(folder, dict(self._matching(folder))):
                self._unpack(uid, mail)
        if self.notes and not self._items:
            raise TerminalError(self.notes[0])
        return list(self._items.values())

    def committed(self, items: Sequence[Item]) -> None:
        spec, loaded = self._spec, {item.key for item in items}
        uids = [uid for uid, keys in self._keys_by_uid.items() if keys and keys <= loaded]
        if not uids or not (spec.mark_seen or spec.move_to):
            return
        # A new connection, since the first may have been dropped as idle during a long load.
        with open_folder(spec, writable=True) as folder:
            if folder.validity != self._validity:
                raise TransientError(f"the folder {spec.folder!r} was rebuilt during the load, so it is left as it is")
            if spec.mark_seen:
                folder.flag(uids, r"\Seen")
            if spec.move_to:
                folder.move(uids, spec.move_to)

    def close(self) -> None:
        self._spool.cleanup()

    def _matching(self, folder: Folder) -> Iterator[tuple[int, int]]:
        """The UID and size of each mail that passes the filters."""
        spec, criteria = self._spec, ["UNDELETED"]
        # The server compares whole days in a time zone of its own, so it is asked for more than is wanted.
        criteria += ["SINCE", day(spec.since - timedelta(days=2))] if spec.since else []
        criteria += ["BEFORE", day(spec.before + timedelta(days=3))] if spec.before else []
        criteria += ["UNSEEN"] if spec.unseen else []
        what = "INTERNALDATE RFC822.SIZE BODY.PEEK[HEADER.FIELDS (FROM SUBJECT)]"
        for uid, attributes, headers in folder.fetch(folder.search(criteria), what):
            size, arrival = re.search(rb"RFC822\.SIZE (\d+)", attributes), imaplib.Internaldate2tuple(attributes)
            if not size or not arrival:
                raise TransientError(f"the server gave no size or date for mail {uid}")
            arrived = time.mktime(arrival)
            if (spec.since and arrived < spec.since.timestamp()) or (
                spec.before and arrived >= spec.before.timestamp()
            ):
                continue
            if self._passes(mime.parse_headers(headers)):
                self._arrivals[uid] = arrived
                yield uid, int(size[1])

    def _passes(self, headers: Message) -> bool:
        sender, subject = _folded(self._spec.sender or ""), _folded(self._spec.subject or "")
        if subject not in _folded(mime.header_text(headers["Subject"])):
            return False
        if "@" in sender:  # The address itself: anyone may put it in their display name.
            return fnmatchcase(_folded(parseaddr(headers["From"] or "")[1]), re.sub("^@", "*@", sender))
        return sender in _folded(mime.header_text(headers["From"]))

    def _unpack(self, uid: int, mail: IO[bytes]) -> None:
        keys, problems = set(), []
        try:
            for part in mime.attachments(mail):
                try:
                    if self._wants(part):
                        keys.add(self._keep(part, uid))
                except mime.DamagedPartError as error:
                    problems.append(f"{part.name}: {error}")
        except mime.DamagedPartError as error:
            problems.append(str(error))
        if not problems:  # A damaged mail is never marked or moved, so that someone finds it.
            self._keys_by_uid[uid] = keys
            return
        mail.seek(0)
        subject = mime.header_text(mime.parse_headers(mail.read(2**16))["Subject"])
        self.notes.append(f"left out of mail {uid} ({subject[:80]!r}): {'; '.join(problems)[:200]}")
        log.warning("%s", self.notes[-1])

    def _wants(self, part: mime.Attachment) -> bool:
        if _OUTLOOK.fullmatch(part.name):
            raise mime.DamagedPartError("encrypted mail and Outlook's own formats cannot be opened")
        if self._spec.attachment is None:
            return not _DECORATION.fullmatch(part.headers.get_content_type())
        name = part.name or f"attachment{data_suffix(part.headers.get_content_type()) or ''}"
        return bool(match_names([name], self._spec.attachment, ignore_case=True))

    def _keep(self, part: mime.Attachment, uid: int) -> str:
        path, digest = Path(self._spool.name, str(len(self._items))), hashlib.sha256()
        with path.open("wb") as copy:
            for piece in part.content():
                digest.update(piece)
                copy.write(piece)
        name = re.sub(r"[\0-\x1f]", " ", f"mail:{part.message_id[:250]}/{part.name[-250:]}")
        key = f"{name}#{digest.hexdigest()[:32]}"
        file = typed_file(name, path, part.headers["Content-Type"])
        self._items.setdefault(key, Item(key, partial(_spooled, file), digest.hexdigest(), (self._arrivals[uid], uid)))
        return key


def _spooled(file: File, _unused: Path) -> list[File]:
    return [file]


def _download(folder: Folder, sizes: dict[int, int]) -> Iterator[tuple[int, IO[bytes]]]:
    """Small mails come many at a time and large ones in pieces, so that memory stays flat."""
    group: list[int] = []
    total = 0
    for position, (uid, size) in enumerate(sizes.items(), 1):
        if size <= _AT_ONCE:
            group.append(uid)
            total += size
        if size > _AT_ONCE or total >= _AT_ONCE or position == len(sizes):
            yield from ((found, BytesIO(raw)) for found, _, raw in folder.fetch(group, "BODY.PEEK[]"))
            group, total = [], 0
        if size > _AT_ONCE:
            with TemporaryFile() as mail:
                # The stated size is only an estimate on Exchange, so the end is the first short piece.
                while mail.tell() % _AT_ONCE == 0:
                    pieces = folder.fetch([uid], f"BODY.PEEK[]<{mail.tell()}.{_AT_ONCE}>")
                    if not sum(mail.write(piece) for _, _, piece in pieces):
                        break
                yield uid, mail


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.casefold().split()))
