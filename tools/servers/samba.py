"""A real Samba with one share and one account, all kept in the given folder."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tools.servers.running import free_port, listens, main, process
from tools.stack.tools import program

_CONFIG = """
[global]
workgroup = {server.domain}
netbios name = FILES
server role = standalone server
interfaces = {server.host}/32
bind interfaces only = yes
smb ports = {server.port}
disable netbios = yes
load printers = no
disable spoolss = yes
multicast dns register = no
host msdfs = yes
username map = {state}/users.map
passdb backend = tdbsam:{state}/passdb.tdb
log file = {state}/smbd.log
ncalrpc dir = {state}/rpc
private dir = {state}
lock directory = {state}
state directory = {state}
cache directory = {state}
pid directory = {state}
binddns dir = {state}

[{server.share}]
path = {server.files}
read only = no

[dfs]
path = {state}/dfs
msdfs root = yes
"""


@dataclass(frozen=True)
class Samba:
    host: str
    port: int
    files: Path
    share: str = "exports"
    domain: str = "OFFICE"
    username: str = "loader"
    password: str = "smb-test-password"

    @property
    def fields(self):
        """The fields of an SmbSource for this server."""
        return {name: getattr(self, name) for name in ("host", "port", "share", "username", "password")}


@contextmanager
def serve(folder, host="127.0.0.1", port=0):
    """Share FOLDER/files over SMB, also as `linked` in the DFS root `dfs`."""
    server = Samba(host, port or free_port(host), folder / "files")
    state = folder / "samba"
    for path in (server.files, state, state / "dfs"):
        path.mkdir(exist_ok=True)
    if not (link := state / "dfs/linked").is_symlink():
        link.symlink_to(f"msdfs:{host}\\{server.share}")
    config = state / "smb.conf"
    config.write_text(_CONFIG.format(server=server, state=state))
    # The login is another name for whoever runs this, so that no system account has to be made.
    owner = getpass.getuser()
    (state / "users.map").write_text(f"{owner} = {server.username} {server.domain}\\{server.username}\n")
    add_user = [program("pdbedit"), "--configfile", config, "--create", "--password-from-stdin", "--user", owner]
    subprocess.run(add_user, input=f"{server.password}\n".encode() * 2, check=True, capture_output=True, timeout=60)
    command = [program("smbd"), "--foreground", "--no-process-group", "--debug-stdout", "--configfile", config]
    with process(command, state / "smbd.log", lambda: listens(host, server.port), cwd=os.sep):
        yield server


if __name__ == "__main__":
    main(serve)
