"""Asks the user before anything is sent to another host."""

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from clinker_lsp.protocol.server import ClinkerServer


async def request_confirmation(server: ClinkerServer, question: str, accept_title: str, decline_title: str) -> bool:
    """False also if the user dismisses the question, or if the client cannot show it."""
    actions = [lsp.MessageActionItem(accept_title), lsp.MessageActionItem(decline_title)]
    try:
        response = await server.window_show_message_request_async(
            lsp.ShowMessageRequestParams(lsp.MessageType.Warning, escape_links(question), actions)
        )
    except JsonRpcException:
        return False
    return response is not None and response.title == accept_title


def escape_links(message: str) -> str:
    """VS Code renders `[label](command:...)` in a notification as a link."""
    return message.replace("](", "] (")
