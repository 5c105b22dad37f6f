import json
from urllib.parse import urlsplit

import pytest

from tests.editors.helpers import REST_ROW_COUNT, copy_customers_example
from tests.editors.vscode import (
    VSCodeDriver,
    build_vsix,
    open_browser_page,
    reset_user_data,
    save_screenshot,
    start_code_server,
)
from tests.support.cursor_fixture import write_files
from tests.support.jobs import MockReply, serve_mock_endpoint
from tests.support.preview import REST_PIPELINE_TEMPLATE


@pytest.fixture(scope="module")
def vscode_server(tmp_path_factory):
    """A code-server's user data directory, URL and page. A module's tests share it, as it starts slowly."""
    user_data_directory = tmp_path_factory.mktemp("code-server")
    with start_code_server(user_data_directory, build_vsix()) as server_url, open_browser_page() as page:
        yield user_data_directory, server_url, page


@pytest.fixture
def open_editor(vscode_server, request):
    """Opens a file in VS Code, with the given `clinker.*` settings. `root` defaults to the file's directory."""
    user_data_directory, server_url, page = vscode_server

    def open_editor(file_path, *, root=None, is_trusted=True, **settings):
        reset_user_data(user_data_directory, is_trusted=is_trusted)
        qualified_settings = {f"clinker.{name}": value for name, value in settings.items()}
        write_files(root or file_path.parent, {".vscode/settings.json": json.dumps(qualified_settings)})
        return VSCodeDriver(page, server_url, root or file_path.parent, file_path)

    yield open_editor
    save_screenshot(page, request.node.name)
    page.goto("about:blank")  # The window would react to the next test's settings.


@pytest.fixture
def project_directory(tmp_path):
    return copy_customers_example(tmp_path)


@pytest.fixture
def mock_rest_endpoint(tmp_path):
    """A mock REST endpoint that serves the source of `project/pipeline.yaml`."""
    with serve_mock_endpoint(
        lambda _: MockReply([{"id": number} for number in range(REST_ROW_COUNT)])
    ) as rest_endpoint:
        pipeline_yaml = REST_PIPELINE_TEMPLATE.format(url=rest_endpoint.url).replace(
            "strategy: offset, limit: 2", "strategy: none"
        )
        write_files(tmp_path, {"project/pipeline.yaml": pipeline_yaml})
        rest_endpoint.host = urlsplit(rest_endpoint.url).netloc
        yield rest_endpoint
