import json
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from podyard.cli.commands.build import app
from podyard.projects import tree
from podyard.projects.build import build
from tests.projects.trees import contents, make_settings, write_files
from tools.stack.shell import ROOT

CONFIG = "environments:\n  test: {project_id: shop-test}\n  prod: {project_id: shop-prod}\n"
ALL_THREE = "__PROJECT_ID__ __PROJECT_BASE__ __IMAGE__"
DIGEST = "sha256:" + "a" * 64


@pytest.fixture
def dags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = "teams: [{name: first}, {name: second}]\nimages: {registry: r.invalid, tag: v1}\ndags: {shared: [common]}"
    write_files(tmp_path, {"values.yaml": values})
    return write_files(tmp_path / "dags", {"first/shop/config.yml": CONFIG, "first/shop/sql/q.sql": ALL_THREE})


def podyard_build(*arguments, env="test", tag="pr-7"):
    return CliRunner().invoke(app, ["--env", env, "--tag", tag, *arguments], catch_exceptions=False)


def built(*arguments, **options):
    result = podyard_build("-f", "values.yaml", *arguments, **options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments, **options):
    result = podyard_build("-f", "values.yaml", *arguments, **options)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr


@pytest.mark.parametrize("env", ["test", "prod"])
def test_placeholders_get_the_environments_values(dags, tmp_path, env):
    assert built(env=env) == {"images": []}
    assert (tmp_path / "build/first/shop/sql/q.sql").read_text() == f"shop-{env} shop r.invalid/podyard-airflow:v1"


def test_a_folder_with_a_dockerfile_gets_its_own_image_which_can_be_pinned(dags, tmp_path):
    write_files(dags, {"first/shop/Dockerfile": "FROM scratch"})
    assert built()["images"] == [{"image": "r.invalid/first-shop:pr-7", "context": "build/first/shop"}]
    assert (tmp_path / "build/first/shop/sql/q.sql").read_text().endswith(" r.invalid/first-shop:pr-7")
    pinned = f"other.invalid:5000/first-shop:pr-7@{DIGEST}"
    built("--registry", "other.invalid:5000/", "--pin", pinned)
    assert (tmp_path / "build/first/shop/sql/q.sql").read_text().endswith(pinned)
    assert (tmp_path / "build/first/shop/podyard-image").read_text() == f"{pinned}\n"
    assert "no project has that image" in refusal("--pin", pinned)
    assert "IMAGE@sha256" in refusal("--pin", "r.invalid/first-shop:pr-7@null")


def test_a_build_is_reproducible_and_keeps_nothing_of_the_last(dags, tmp_path):
    write_files(dags, {"second/gone/x.py": "", "first/shop/run.sh": ""})
    (dags / "first/shop/run.sh").chmod(0o700)
    built()
    (dags / "second/gone/x.py").unlink()
    built()
    write_files(dags, {"first/shop/__pycache__/x.pyc": ""})
    os.utime(dags / "first/shop/config.yml", (0, 0))
    built("--output", "again")
    built("again", "--output", "passed/through", tag="other")
    assert contents(tmp_path / "build") == contents(tmp_path / "again") == contents(tmp_path / "passed/through")
    assert "second/gone/x.py" not in contents(tmp_path / "build")
    assert os.access(tmp_path / "build/first/shop/run.sh", os.X_OK)


def test_binary_files_stay_whole_and_text_keeps_its_encoding_and_line_ends(dags, tmp_path):
    binary, text = b"\x89PNG\0__PROJECT_ID__", "-- цена\r\n{}\r\n"
    write_files(dags, {"first/shop/a.png": binary, "first/shop/a.sql": text.format("__PROJECT_ID__").encode("cp1251")})
    write_files(dags, {"README.md": ALL_THREE})
    built()
    got = contents(tmp_path / "build")
    assert (got["first/shop/a.png"], got["README.md"]) == (binary, ALL_THREE.encode())
    assert got["first/shop/a.sql"] == text.format("shop-test").encode("cp1251")


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.binary(max_size=8).filter(lambda text: b"\0" not in text and b"_" not in text), min_size=1, max_size=5),
    st.sampled_from(["__IMAGE__", "__PROJECT_ID__"]) | st.from_regex(r"[a-z0-9.:/@-]+", fullmatch=True),
)
def test_a_value_is_put_in_once_and_all_else_stays(tmp_path_factory, pieces, value):
    folder = tmp_path_factory.mktemp("build")
    text = b"#" + b"__PROJECT_ID__".join(pieces)
    write_files(folder / "dags/first/a", {"config.yml": f"project_id: '{value}'", "q.sql": text})
    assert build(folder / "dags", folder / "build", make_settings()).problems == []
    assert (folder / "build/first/a/q.sql").read_bytes() == b"#" + value.encode().join(pieces)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"second/b/q.sql": "\n\n__PROJECT_ID__"}, "dags/second/b/q.sql:3: __PROJECT_ID__ has no value"),
        ({"common/sub/u.py": "__PROJECT_BASE__"}, "__PROJECT_BASE__ has no value: this file is in no team's project"),
        ({"second/u.py": "__IMAGE__"}, "__IMAGE__ has no value"),
        ({"first/shop/config.yml": "environments: {prod: {project_id: p}}"}, "no value for the environment 'test'"),
        ({"first/shop/config.yml": "project_id: a'; drop table t"}, "may hold only letters"),
        ({"first/shop/config.yml": "a: [\n"}, "config.yml:2: not valid YAML"),
        ({"first/shop/q.sql": ALL_THREE.encode("utf-16")}, "save it as UTF-8"),
        ({"first/Big Shop/Dockerfile": ""}, "cannot name an image"),
        ({"frist/a/config.yml": ""}, "dags/frist: not delivered, as no team has this name"),
        ({"first/shop/m.bin": "version https://git-lfs.github.com/spec/v1\noid sha256:0"}, "Git LFS pointer"),
        ({"first/shop/caf\udce9.sql": ""}, "not printable UTF-8"),
        ({"podyard-build.json": '{"format": 1, "environment": "prod"}'}, "built for 'prod', not for 'test'"),
        ({"podyard-build.json": '{"format": 2, "environment": "test"}'}, "built in format 2"),
        ({"podyard-build.json": "[]"}, "not as `podyard build` wrote it"),
    ],
)
def test_a_fault_stops_the_build_and_the_last_one_stays(dags, tmp_path, files, cause):
    built()
    before = contents(tmp_path / "build")
    write_files(dags, files)
    assert cause in refusal()
    assert contents(tmp_path / "build") == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["build", "dags", "values.yaml"]


def test_bad_arguments_are_named_and_no_other_folder_is_overwritten(dags, tmp_path):
    write_files(tmp_path, {"notes/mine.txt": "precious"})
    assert "other than an earlier build" in refusal("--output", "notes")
    assert "within each other" in refusal("--output", ".")
    assert "within each other" in refusal("--output", "dags/build")
    assert "absent is not a folder" in refusal("absent")
    assert "cannot be an image's tag" in refusal(tag="feature/x")
    assert "environment" in refusal(env="Prod 1")
    assert (tmp_path / "notes/mine.txt").read_text() == "precious"


def test_a_link_within_a_team_or_into_shared_code_becomes_a_copy(dags, tmp_path):
    write_files(dags, {"common/sql/base.sql": "base"})
    (dags / "first/shop/shared").symlink_to("../../common/sql")
    (dags / "first/shop/copy.sql").symlink_to("sql/q.sql")
    built()
    got = contents(tmp_path / "build")
    assert (got["first/shop/shared/base.sql"], got["first/shop/copy.sql"]) == (b"base", got["first/shop/sql/q.sql"])
    assert not [path for path in (tmp_path / "build").rglob("*") if path.is_symlink()]


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("second/b/x", "../../../outside/private.yml"),
        ("second/b/x", "{root}/outside"),
        ("second/b/config.yml", "{root}/outside/private.yml"),
        ("second/b/x", "../../first/private.yml"),
        ("second/b/x", "../.."),
        ("second/b/x", "."),
        ("second/b/x", "x"),
        ("second/b/x", "absent"),
        ("common/x", "../first"),
        ("alias", "first"),
        (".airflowignore", "../outside/private.yml"),
    ],
)
def test_no_other_link_is_followed(dags, tmp_path, link, target):
    write_files(tmp_path, dict.fromkeys(["outside/private.yml", "dags/first/private.yml"], "confidential: 1"))
    write_files(dags, {"second/b/dag.py": "", "common/u.py": ""})
    (dags / link).symlink_to(target.format(root=tmp_path))
    problems = build(dags, tmp_path / "build", make_settings()).problems
    assert [(problem.path, "link" in problem.message) for problem in problems] == [(link, True)]
    assert [name for name, data in contents(tmp_path / "build").items() if b"confid" in data] == ["first/private.yml"]


def test_too_large_a_team_is_refused_unread(dags):
    with (dags / "first/shop/dump.csv").open("wb") as sparse:
        sparse.truncate(2**40)
    assert re.search(r"first/shop/dump.csv: .* dags.maxSizeMb allows 64", refusal())


def test_links_cannot_multiply_a_tree_without_end(dags, monkeypatch):
    monkeypatch.setattr(tree, "MAX_ENTRIES", 500)
    for level in range(40):
        (dags / f"first/shop/{level}").mkdir()
        for name in "ab":
            (dags / f"first/shop/{level}/{name}").symlink_to(f"../{level + 1}")
    assert "may hold 500 files and folders" in refusal()


def test_the_reference_dags_build_without_values(tmp_path):
    result = podyard_build(str(ROOT / "dags"), "--output", str(tmp_path / "build"))
    assert result.exit_code == 0, result.stderr
    got = contents(tmp_path / "build")
    assert {str(path.relative_to(ROOT / "dags")) for path in (ROOT / "dags").rglob("*.py")} <= got.keys()
    assert not [name for name, data in got.items() if b"__PROJECT_" in data and name != "README.md"]
