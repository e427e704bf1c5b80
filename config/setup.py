"""/api/v1/setup: an admin's first steps, which the admin's own pages can also take."""

from typing import Annotated, Any, Literal

import msgspec
from asgiref.sync import async_to_sync
from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from accounts import cache, permissions
from accounts.models import User
from accounts.rest import AuthenticatedView
from config import demo
from core import openapi
from core.errors import Forbidden
from core.shapes import Done, Shape
from core.wire import parse, storable
from databases import registration
from databases.targets import query_permission
from llmproxy import onboarding

_DONE: dict[str, Any] = {"tags": ["setup"], "responses": {200: openapi.schema(Done)}}

type _Text = Annotated[str, msgspec.Meta(max_length=2_000)]


class NewDatabase(Shape):
    name: _Text
    url: _Text
    for_everyone: bool = False


class ModelChoice(Shape):
    kind: Literal["anthropic", "openai", "gemini", "ollama", "local"]
    model: _Text = ""
    key: _Text = ""
    base_url: _Text = ""


class _Step(AuthenticatedView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if not self.caller.is_superuser:
            raise Forbidden("Only an administrator can set Trunkline up.")

    def done(self) -> Response:
        async_to_sync(cache.propagated)()  # so that the next request sees it
        return Response(Done())


class Database(_Step):
    @extend_schema(request=openapi.body(NewDatabase), **_DONE)
    def post(self, request: Request) -> Response:
        """Test and register a read-only connection, for admins or for every member."""
        given = parse(request.body, NewDatabase)
        database = registration.from_url(storable(given.name), given.url.strip())
        registration.validate(database)
        registration.save(database)
        if given.for_everyone:
            permissions.members().permissions.add(*permissions.named(query_permission(database.name)))
        return self.done()


class Demo(_Step):
    @extend_schema(request=None, **_DONE)
    def post(self, request: Request) -> Response:
        """Add the demo, as `trunkline seed` does."""
        demo.seed(User.objects.filter(pk=self.caller.id))
        return self.done()


class Model(_Step):
    @extend_schema(request=openapi.body(ModelChoice), **_DONE)
    def post(self, request: Request) -> Response:
        """Make a model the default: a hosted one once it has answered, or the built-in one, which then downloads."""
        given = parse(request.body, ModelChoice)
        if given.kind == "local":
            onboarding.use_built_in()
        else:
            name = given.model.strip() or settings.DEFAULT_MODELS[given.kind]
            onboarding.use_hosted(self.caller, given.kind, name, given.key.strip(), given.base_url.strip())
        return self.done()
