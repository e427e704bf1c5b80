"""Django permissions for things that are not models: `chat.create`, `tools.<tool>.use` and the like."""

from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.db.models import QuerySet

MEMBERS = "Members"


def members() -> Group:
    """The group that every new user joins."""
    return Group.objects.get_or_create(name=MEMBERS)[0]


@transaction.atomic
def define(name: str, description: str, *, for_members: bool) -> Permission:
    """Members get a permission only when it is first defined, so one that staff take away stays away."""
    area, _, codename = name.partition(".")
    permission, created = Permission.objects.get_or_create(
        content_type=ContentType.objects.get_or_create(app_label=area, model="access")[0],
        codename=codename,
        defaults={"name": f"{description} ({name})"},
    )
    if created and for_members:
        members().permissions.add(permission)
    return permission


def named(name: str) -> QuerySet[Permission]:
    area, _, codename = name.partition(".")
    return Permission.objects.filter(content_type__app_label=area, codename=codename)


def remove(name: str) -> None:
    named(name).delete()
