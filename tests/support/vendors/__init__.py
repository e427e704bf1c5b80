"""A scripted model on loopback that speaks five vendors' wire formats, and enforces their rules."""

from .openai import chunk
from .script import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Say, sql, vector
from .server import Vendors
from .sigv4 import AWS_KEY_ID, AWS_SECRET

__all__ = [
    "AWS_KEY_ID",
    "AWS_SECRET",
    "INPUT_TOKENS",
    "KEY",
    "OUTPUT_TOKENS",
    "Say",
    "Vendors",
    "chunk",
    "sql",
    "vector",
]
