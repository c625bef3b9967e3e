"""One repository over HTTPS, by git's own CGI program."""

import base64
import os
import signal
import subprocess
from pathlib import Path

from tests.servers import rest

LOGIN = "Basic " + base64.b64encode(b"podyard:" + Path("/passwords/git").read_bytes()).decode()


def answer(request):
    if request.headers["Authorization"] != LOGIN:
        return rest.Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
    variables = {
        "GIT_PROJECT_ROOT": "/tmp",
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "podyard",
        "REQUEST_METHOD": request.method,
        "PATH_INFO": request.path,
        "QUERY_STRING": request.target.partition("?")[2],
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
    }
    output = subprocess.check_output(
        ["git", "http-backend"], input=request.body, env=os.environ | variables, timeout=60
    )
    head, _, body = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return rest.Reply(body, int(headers.pop("Status", "200")[:3]), headers)


subprocess.run(["git", "init", "--bare", "--initial-branch=main", "/tmp/dags.git"], check=True)
with rest.answering(answer, "0.0.0.0", 443, ("/passwords/tls.crt", "/passwords/tls.key")):
    signal.pause()
