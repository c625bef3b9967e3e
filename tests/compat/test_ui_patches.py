import pytest
from starlette.responses import Response
from starlette.testclient import TestClient

from podyard.compat.ui_patches import REPLACEMENTS, UiPatchMiddleware, script_path, stock_script


@pytest.mark.parametrize("text", REPLACEMENTS)
def test_airflows_script_holds_each_text_once(text):
    assert stock_script().count(text.encode()) == 1


def test_only_the_script_is_replaced_and_a_browser_may_keep_it():
    browser = TestClient(UiPatchMiddleware(Response("stock")), root_path="/airflow")
    script = browser.get(url := f"/airflow/static/{script_path()}")
    assert all(new in script.text for new in REPLACEMENTS.values())
    assert browser.get(url, headers={"If-None-Match": f"W/{script.headers['ETag']}"}).status_code == 304
    assert browser.get("/airflow/static/pin_32.png").text == "stock"
