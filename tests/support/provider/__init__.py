"""A model provider on loopback that speaks the real providers' protocols."""

from tests.support.provider.certificates import Authority
from tests.support.provider.conversation import Answer, Conversation, ToolCall
from tests.support.provider.exchange import DROP, Raw, Request, error
from tests.support.provider.script import Provider

__all__ = [
    "DROP",
    "Answer",
    "Authority",
    "Conversation",
    "Provider",
    "Raw",
    "Request",
    "ToolCall",
    "error",
]
