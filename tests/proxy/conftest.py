import pytest
from django.contrib.auth.models import Permission

from llmproxy.models import ModelCall, ModelEntry
from tests.support.api import unique
from tests.support.dialects import DIALECTS, MODELS
from tests.support.processes import eventually


@pytest.fixture(scope="session")
def member(new_user):
    return new_user()


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return DIALECTS[request.param]


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def add_model(member):
    """Adds a model as staff would, and returns its name once the server knows it."""
    added = []

    def add_model(provider, **fields):
        added.append(entry := ModelEntry.objects.create(provider=provider, **{"name": unique("model"), **fields}))
        eventually(lambda: entry.name in member.get("/v1/models").text)
        return str(entry)

    yield add_model
    for entry in added:
        entry.delete()


@pytest.fixture
def recorded():
    """A user's usage rows, once there are that many."""

    def recorded(api, count=1):
        rows = ModelCall.objects.filter(username=api.user.username).order_by("pk")
        eventually(lambda: rows.count() >= count)
        return list(rows)

    return recorded


@pytest.fixture
def restricted(new_user):
    """A user with these permissions and no others."""

    def restricted(*names):
        api = new_user()
        api.user.groups.clear()
        for area, _, codename in (name.partition(".") for name in names):
            api.user.user_permissions.add(Permission.objects.get(content_type__app_label=area, codename=codename))
        return api

    return restricted
