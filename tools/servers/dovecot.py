"""A real Dovecot with TLS, passwords and XOAUTH2, all kept in the given folder. Any user name has a mailbox."""

import grp
import imaplib
import json
import os
import pwd
import ssl
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path

from tools.servers import rest
from tools.servers.running import certificate, free_port, listens, main, process
from tools.stack.tools import program

_CONFIG = """
base_dir = {run}/base
state_dir = {run}/state
log_path = /dev/stderr
protocols = imap
listen = {server.host}
ssl = required
ssl_cert = <{cert}
ssl_key = <{key}
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
default_internal_user = {user.pw_name}
default_internal_group = {group}
default_login_user = {user.pw_name}
first_valid_uid = 1
mail_location = maildir:~/mail
mail_fsync = never
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {run}/oauth2.conf
}}
passdb {{
  driver = static
  mechanisms = plain
  args = password={server.password}
}}
userdb {{
  driver = static
  args = uid={user.pw_uid} gid={user.pw_gid} home={run}/homes/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {server.starttls_port}
  }}
  inet_listener imaps {{
    port = {server.port}
  }}
}}
"""


@dataclass(frozen=True)
class Dovecot:
    host: str
    port: int
    starttls_port: int
    ca: Path
    token_url: str
    """The OAuth endpoint. It gives the client `NAME`, with the same password, a token for the user `NAME`."""
    username: str = "loader"
    password: str = "imap-test-password"

    @property
    def fields(self):
        """The fields of an ImapSource for this server."""
        return {name: getattr(self, name) for name in ("host", "port", "username", "password")} | {"ca": str(self.ca)}

    def connect(self, username=None):
        context = ssl.create_default_context(cafile=self.ca)
        context.check_hostname = False  # The certificate may be for the name that others use.
        client = imaplib.IMAP4_SSL(self.host, self.port, ssl_context=context, timeout=60)
        client.login(username or self.username, self.password)
        return client


def mail(attachments, **headers):
    """A mail with the given (name, content) pairs. A header that is None is left out."""
    message = EmailMessage()
    defaults = {"From": "reports@bank.example", "Subject": "Report", "Date": formatdate()}
    for name, value in {**defaults, "Message_ID": make_msgid(domain="bank.example"), **headers}.items():
        if value is not None:
            message[name.replace("_", "-")] = value
    message.set_content("See the attachment.")
    for name, content in attachments:
        message.add_attachment(content, "application", "octet-stream", filename=name)
    return message


def _identity_provider(request):
    if request.path == "/token":
        allowed = request.form.get("client_secret") == Dovecot.password
        return {"access_token": f"token-of-{request.form['client_id']}"} if allowed else rest.Reply(status=401)
    prefix, _, user = request.query.get("token", "").partition("token-of-")
    return {"user": user} if user and not prefix else rest.Reply(json.dumps({"error": "invalid_token"}), status=401)


@contextmanager
def serve(folder, host="127.0.0.1", port=0):
    """Serve IMAP over TLS, with FOLDER/cert.pem (made if missing) and the mails in FOLDER/*.eml."""
    # Dovecot will not handle mail as root, and a test's own folder is closed to everybody else.
    user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    cert, key = certificate(folder, host)
    with tempfile.TemporaryDirectory(prefix="dovecot-") as name, rest.answering(_identity_provider) as provider:
        run = Path(name)
        run.chmod(0o755)
        (run / "homes").mkdir()
        os.chown(run / "homes", user.pw_uid, user.pw_gid)
        server = Dovecot(host, port or free_port(host), free_port(host), cert, f"{provider.url}/token")
        (run / "oauth2.conf").write_text(f"tokeninfo_url = {provider.url}/info?token=\nusername_attribute = user\n")
        group = grp.getgrgid(user.pw_gid).gr_name
        config = run / "dovecot.conf"
        config.write_text(_CONFIG.format(server=server, run=run, cert=cert, key=key, user=user, group=group))
        command = [program("dovecot"), "-F", "-c", config]
        with process(command, folder / "dovecot.log", lambda: listens(host, server.port)):
            with server.connect() as client:
                for file in sorted(folder.glob("*.eml")):
                    client.append("INBOX", None, None, file.read_bytes())
            yield server


if __name__ == "__main__":
    main(serve)
