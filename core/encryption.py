"""Secrets at rest, encrypted under a key derived from the secret key."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.crypto import salted_hmac

from core.errors import Unavailable


def _cipher() -> Fernet:
    key = salted_hmac("trunkline.encryption", "", settings.SECRET_KEY, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def encrypt(secret: str) -> str:
    return secret and _cipher().encrypt(secret.encode()).decode()


def decrypt(stored: str) -> str:
    try:
        return stored and _cipher().decrypt(stored).decode()
    except InvalidToken:
        raise Unavailable(
            "A stored password was encrypted under another secret key. "
            "Restore that key, or enter the password again in the admin."
        ) from None
