from unittest import mock

import pytest

from clinker_engine.base.yaml import events


@pytest.fixture(scope="module", params=[True, False], ids=["libyaml", "python"])
def select_yaml_loader(request):
    """The server in the VS Code extension has only the pure-Python loader."""
    with mock.patch.object(events, "_HAS_LIBYAML", request.param):
        yield
