"""The web app's one page, under a policy that lets nothing but its own files run or load."""

import secrets
from pathlib import Path

from django.contrib.staticfiles import finders
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

# The nonce is for the SQL editor's style element.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{}'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    if not (built := finders.find("app/index.html")):
        advice = "The web app is not built. Run: uv sync --reinstall-package trunkline"
        return HttpResponse(advice, status=503, content_type="text/plain")
    nonce = secrets.token_urlsafe(16)
    headers = {"Content-Security-Policy": _POLICY.format(nonce), "Cache-Control": "no-store"}
    return HttpResponse(Path(built).read_text().replace("STYLE_NONCE", nonce), headers=headers)
