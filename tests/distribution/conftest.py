import sys

import pytest

from tools.stack.shell import ROOT, TOOLS, run


@pytest.fixture(scope="session")
def installed_podyard(tmp_path_factory):
    """The `podyard` command of a plain install, from a wheel into an empty environment outside the checkout."""
    folder, uv = tmp_path_factory.mktemp("installed"), TOOLS / "bin/uv"
    run(uv, "build", "--out-dir", folder, cwd=ROOT)  # uv builds the wheel from the source distribution.
    locked = run(uv, "export", "--frozen", "--no-default-groups", "--no-emit-project", "--no-hashes", cwd=ROOT)
    (folder / "constraints.txt").write_text(locked)
    run(uv, "venv", "--python", sys.executable, "venv", cwd=folder)
    run(uv, "pip", "install", "--python=venv", "--constraints=constraints.txt", *folder.glob("*.whl"), cwd=folder)
    return folder / "venv/bin/podyard"
