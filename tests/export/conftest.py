import shutil
from dataclasses import replace

import pytest

from tests.export import engines, trees


@pytest.fixture(
    scope="package", params=["duckdb", pytest.param("postgres", marks=pytest.mark.servers), "pmml", "spark"]
)
def engine(request, tmp_path_factory):
    if request.param == "postgres":
        with engines.postgres_server() as connection:
            yield engines.on_postgres(connection)
    elif request.param == "spark":
        yield engines.on_spark(request.getfixturevalue("spark"), tmp_path_factory.mktemp("rows"))
    elif request.param == "pmml":
        yield engines.on_pypmml
        engines.require_module("pypmml").Model.close()
    else:
        yield engines.on_duckdb


@pytest.fixture(scope="package")
def large():
    return trees.large_case()


@pytest.fixture
def loans():
    """A tree small enough to check by eye. Unseen regions stop at node 1."""
    age = trees.feature("age", "float", [18.0, 30.5, 65.0])
    region = trees.feature("home region", "string", ["east", "north", "south"])
    splits = [(0, [1, 0, 0, 1, 1]), (1, [0, 0, 1, 1, -1]), (0, [0, 0, 0, 0, 1])]
    tree = trees.build([age, region], [*splits, [3, 1], [0, 4], [9, 1], [1, 1]])
    return replace(tree, params=replace(tree.params, smoothing=0.0))


@pytest.fixture(scope="module")
def browser():
    engines.require_module("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=engines.require(shutil.which("chromium"), "Chromium")
        )


@pytest.fixture
def show(browser):
    """Opens HTML offline. Any error in the page, and any request by it, fails the test."""
    page, troubles = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("request", lambda request: request.url.startswith("blob:") or troubles.append(request.url))
    page.on("console", lambda message: troubles.append(message.text))

    def show(html):
        page.set_content(html)
        return page

    yield show
    page.close()
    assert troubles == []
