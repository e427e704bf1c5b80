"""Browser sessions as a way into the API."""

from ipaddress import ip_address

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends import db
from django.http import HttpRequest, HttpResponse
from rest_framework.authentication import CSRFCheck

from accounts.callers import Caller, caller_for
from core.errors import Forbidden, Unauthenticated

NO_CREDENTIALS = "Sign in, or send the header 'Authorization: Bearer <token>'."


class SessionStore(db.SessionStore):
    def _validate_session_key(self, key: str | None) -> bool:
        """A cookie can spell a NUL, which the database would answer with an error."""
        return key is not None and len(key) >= 8 and key.isalnum()


def address(request: HttpRequest) -> str | None:
    """A proxy may pass on anything as the client's address, such as `unknown`."""
    try:
        return str(ip_address(request.META.get("REMOTE_ADDR", "").partition("%")[0]))
    except ValueError:
        return None


def is_same_origin(request: HttpRequest) -> bool:
    own = f"{request.scheme}://{request.headers.get('Host')}"
    return request.headers.get("Origin") in (own, *settings.CSRF_TRUSTED_ORIGINS)


def signed_in(request: HttpRequest) -> Caller:
    request.session = SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
    user = get_user(request)
    if user.pk is None:
        raise Unauthenticated(NO_CREDENTIALS)
    check = CSRFCheck(lambda _: HttpResponse())
    check.process_request(request)
    if failure := check.process_view(request, lambda _: HttpResponse(), (), {}):
        raise Forbidden(f"The CSRF check failed: {failure}")
    return caller_for(user.pk)
