"""Settings and folders of DAGs for the tests of the build and of delivery."""

import re

from podyard.settings import Settings
from tools.stack.shell import ROOT

TEAMS = [{"name": "first"}, {"name": "second"}]


def make_settings(**values):
    dags = {"shared": ["common"]} | values.pop("dags", {})
    return Settings.model_validate({"environment": "test", "teams": TEAMS, "dags": dags} | values)


def write_files(root, files):
    """Write text or bytes to each relative path."""
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def snippet(language):
    (only,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/delivery.md").read_text(), re.DOTALL)
    return only
