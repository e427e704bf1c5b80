"""Bearer tokens: issued, checked and revoked."""

import hashlib
import secrets
import time
from dataclasses import replace
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.cache import Cached
from accounts.callers import Caller, caller_for
from accounts.models import Token
from core.errors import Unauthenticated

LIFETIME_DAYS = 90


def expiry(days: int = LIFETIME_DAYS) -> datetime:
    return timezone.now() + timedelta(days=days)


def issue(token: Token) -> str:
    """Save a new token, and return its secret."""
    secret = f"tl_{secrets.token_urlsafe(32)}"
    token.hint, token.digest = secret[:8], _digest(secret.encode())
    token.save()
    return secret


def revoke(tokens: QuerySet[Token]) -> int:
    return tokens.filter(revoked_at=None).update(revoked_at=timezone.now())


def bearer(authorization: bytes) -> Caller:
    return _unexpired(*_holder(_presented(authorization)))


async def abearer(authorization: bytes) -> Caller:
    secret = _presented(authorization)
    return _unexpired(*_holder.peek(secret) or await _holder.get(secret))


async def recheck(caller: Caller) -> Caller:
    """The caller's rights as they are now, for work that outlasts its request."""
    if caller.token_id is None:
        return await caller_for.get(caller.id)
    return _unexpired(*await _holder.get(caller.token_id))


def _digest(secret: bytes) -> str:
    # 256 random bits cannot be guessed from a fast hash, so a slow one would only cost time.
    return hashlib.sha256(secret).hexdigest()


def _presented(authorization: bytes) -> bytes:
    scheme, _, secret = authorization.partition(b" ")
    if scheme.lower() != b"bearer":
        raise Unauthenticated("The Authorization header must be 'Bearer <token>'.")
    return secret.strip()


@Cached
def _holder(secret_or_id: bytes | int) -> tuple[Caller, float]:
    which = Q(pk=secret_or_id) if isinstance(secret_or_id, int) else Q(digest=_digest(secret_or_id))
    token = Token.objects.filter(which, revoked_at=None).first()
    if token is None:
        raise Unauthenticated("This token is unknown or has been revoked.")
    return replace(caller_for(token.user_id), token_id=token.pk), token.expires_at.timestamp()


def _unexpired(caller: Caller, expires_at: float) -> Caller:
    if time.time() >= expires_at:
        raise Unauthenticated("This token has expired. Ask for a new one.")
    return caller
