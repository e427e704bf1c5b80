import pytest
from django.test import Client
from playwright.sync_api import expect

from databases.models import Selection
from tests.support.api import PASSPHRASE
from tests.support.browser import Tab, chromium


@pytest.fixture(scope="package")
def browser():
    with pytest.MonkeyPatch.context() as patch, chromium() as browser:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # Playwright keeps an event loop running in this thread
        yield browser


@pytest.fixture
def new_tab(browser, server):
    tabs = []

    def new_tab(api=None, url=server.url, **options):
        tabs.append(tab := Tab(browser, url, **options))
        tab.api = api
        if api and api.user.is_superuser:  # or the first screen opens an earlier test's database, which may be down
            Selection.objects.get_or_create(user=api.user, token=None, database="demo")
        if api:  # not through the form, whose limit for one address a quick machine would reach
            (client := Client()).force_login(api.user, "django.contrib.auth.backends.ModelBackend")
            tab.context.add_cookies([{"name": "sessionid", "value": client.cookies["sessionid"].value, "url": url}])
        tab.goto("/")
        if api:
            expect(tab.field("Question")).to_be_visible()
        return tab

    yield new_tab
    for tab in tabs:
        tab.context.close()
    assert [problem for tab in tabs for problem in tab.problems] == []


@pytest.fixture
def analyst(new_user, connect, postgres):
    return connect(postgres.url("shop", "clerk"), new_user(password=PASSPHRASE))


@pytest.fixture
def tab(new_tab, analyst):
    return new_tab(analyst)


@pytest.fixture
def admin_tab(new_tab, new_user):
    tab = new_tab(new_user(admin=True, password=PASSPHRASE))
    tab.field("Database").select_option("demo")
    return tab
