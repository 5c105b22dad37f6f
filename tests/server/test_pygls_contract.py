"""The private parts of pygls that `protocol/transport.py` overrides or calls. A new pygls must still have them."""

import inspect

import pytest
from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer


@pytest.fixture
def protocol():
    return LanguageServer("test", "0").protocol


@pytest.mark.parametrize(
    ("method", "parameters"),
    [("_send_data", ["data"]), ("_serialize_message", ["data"]), ("_send_response", ["msg_id", "result", "error"])],
)
def test_private_method_signature(protocol, method, parameters):
    assert list(inspect.signature(getattr(protocol, method)).parameters) == parameters


def test_the_protocol_has_a_private_shutdown_flag(protocol):
    assert protocol._shutdown is False


def test_builtin_handlers_can_be_removed(protocol):
    del protocol.fm.builtin_features[lsp.EXIT]
    assert lsp.EXIT not in protocol.fm.builtin_features
