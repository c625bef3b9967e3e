"""As much IMAP as a load needs. Of what a user types, only a quoted folder name or login enters a command."""

import base64
import imaplib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from podyard.loaders.errors import TerminalError, TransientError
from podyard.loaders.sources.spec import ImapSource
from podyard.loaders.sources.tls import certificate_error, tls_context

_SEARCH_WINDOW = 50_000
"""imaplib refuses an answer of more than a megabyte on a line."""
_UIDS_PER_COMMAND = 500
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_PASSING = re.compile(r"\[(UNAVAILABLE|INUSE|LIMIT|SERVERBUG|THROTTLED|EXPUNGEISSUED)\]|throttl|try again", re.I)


class Folder:
    """A selected folder on a connection that is logged in."""

    def __init__(self, client: imaplib.IMAP4, name: str, *, writable: bool) -> None:
        self._client = client
        self._count = int(_ok(f"open the folder {name!r}", client.select(_mailbox(name), readonly=not writable))[-1])
        self.validity = client.response("UIDVALIDITY")[1][0]
        self._abilities = _ok("list abilities", client.capability())[-1].upper().split()
        # Asked about more mails than this, a server answers for some of them, and calls that OK (RFC 9738).
        limits = [int(each.partition(b"=")[2]) for each in self._abilities if each.startswith(b"MESSAGELIMIT=")]
        self._window = min([_SEARCH_WINDOW, *limits])

    def search(self, criteria: Sequence[str]) -> list[int]:
        found: set[int] = set()
        # From the end, so that a mail deleted meanwhile moves the others into a window that is yet to come.
        for last in range(self._count, 0, -self._window):
            window = f"{max(last - self._window + 1, 1)}:{last}"
            lines = _ok("search", self._client.uid("SEARCH", window, *criteria))
            found.update(int(uid) for line in lines if line for uid in line.split())
        return sorted(found)

    def fetch(self, uids: Sequence[int], what: str) -> Iterator[tuple[int, bytes, bytes]]:
        """For each mail that still exists: its UID, the attributes, and the one section that `what` asks for."""
        for group in self._groups(uids):
            lines = _ok("fetch mail", self._client.uid("FETCH", group, f"(UID {what})"), refusal=TransientError)
            for line, following in zip(lines, [*lines[1:], b""], strict=True):
                if isinstance(line, tuple):
                    attributes, section = line[0] + (following if isinstance(following, bytes) else b""), line[1]
                else:  # An empty section may come as "" or NIL.
                    attributes, section = line or b"", b""
                if b"BODY[" in attributes and (uid := re.search(rb"\bUID (\d+)", attributes)):
                    yield int(uid[1]), attributes, section

    def flag(self, uids: Sequence[int], flag: str) -> None:
        for group in self._groups(uids):
            _ok("mark mail", self._client.uid("STORE", group, "+FLAGS.SILENT", f"({flag})"))

    def move(self, uids: Sequence[int], name: str) -> None:
        self._client.create(_mailbox(name))  # Refused if it exists; any other refusal shows in the move.
        command = "MOVE" if b"MOVE" in self._abilities else "COPY"
        for group in self._groups(uids):
            _ok(f"move mail to {name!r}", self._client.uid(command, group, _mailbox(name)))
        if command == "COPY":
            self.flag(uids, r"\Deleted")
            # A plain EXPUNGE would also purge what other people have marked as deleted.
            for group in self._groups(uids) if b"UIDPLUS" in self._abilities else ():
                _ok("remove moved mail", self._client.uid("EXPUNGE", group))

    def _groups(self, uids: Sequence[int]) -> Iterator[str]:
        size = min(_UIDS_PER_COMMAND, self._window)
        for start in range(0, len(uids), size):
            yield ",".join(map(str, uids[start : start + size]))


@contextmanager
def open_folder(spec: ImapSource, *, writable: bool = False) -> Iterator[Folder]:
    client: imaplib.IMAP4 | None = None
    try:
        context = tls_context(spec.ca)
        if spec.tls == "implicit":
            client = imaplib.IMAP4_SSL(spec.host, spec.port or 993, ssl_context=context, timeout=spec.timeout)
        else:
            client = imaplib.IMAP4(spec.host, spec.port or 143, timeout=spec.timeout)
            if "STARTTLS" not in client.capabilities:
                raise TerminalError(f"{spec.host} does not offer STARTTLS, and a login is never sent in the clear")
            client.starttls(context)
        _log_in(client, spec)
        yield Folder(client, spec.folder, writable=writable)
        client.logout()  # Not CLOSE, which purges deleted mail.
    except (OSError, imaplib.IMAP4.error) as error:
        raise certificate_error(spec.host, error) or TransientError(f"mail server {spec.host}: {error}") from None
    finally:
        if client:
            with suppress(OSError):
                client.shutdown()


def day(moment: datetime) -> str:
    return f"{moment.day}-{_MONTHS[moment.month - 1]}-{moment.year}"


def _log_in(client: imaplib.IMAP4, spec: ImapSource) -> None:
    if spec.oauth2:
        from podyard.loaders.sources.credentials import access_token

        secret, _ = access_token(spec.oauth2, spec.ca, spec.timeout)
    else:
        secret = next(given.get_secret_value() for given in (spec.password, spec.access_token) if given is not None)
    if re.search(r"[\0\x01\r\n]", spec.username + secret):
        raise TerminalError("the mail login holds a line break or another control character")
    try:
        if spec.password is None:
            # A refusal comes as a second challenge, which must get an empty answer.
            answers = iter([f"user={spec.username}\x01auth=Bearer {secret}\x01\x01".encode()])
            client.authenticate("XOAUTH2", lambda _: next(answers, b""))
        elif "AUTH=PLAIN" in client.capabilities or not (spec.username + secret).isascii():
            client.authenticate("PLAIN", lambda _: f"\0{spec.username}\0{secret}".encode())
        else:
            client.login(_quoted(spec.username), secret)
    except imaplib.IMAP4.abort:
        raise
    except imaplib.IMAP4.error as error:
        kind = TransientError if _PASSING.search(str(error)) else TerminalError
        raise kind(f"{spec.host} refused the login of {spec.username}: {error}") from None


def _ok(action: str, response: tuple[str, Any], refusal: type[Exception] = TerminalError) -> Any:
    status, lines = response
    if status != "OK":
        reason = lines[-1].decode(errors="replace")
        raise (TransientError if _PASSING.search(reason) else refusal)(f"cannot {action}: {reason}")
    return lines


def _mailbox(name: str) -> str:
    """In the modified UTF-7 of RFC 3501, section 5.1.3, which also encodes line breaks."""

    def encoded(match: re.Match[str]) -> str:
        return f"&{base64.b64encode(match[0].encode('utf-16-be'), b'+,').decode().rstrip('=')}-"

    return _quoted(re.sub(r"[^ -~]+", encoded, name.replace("&", "&-")))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
