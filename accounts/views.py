"""The first admin's way in: a one-time link, then a password of their own."""

from django.contrib import auth
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import SetPasswordForm
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from accounts.models import User


class _Links(PasswordResetTokenGenerator):
    """Signs the user's last sign-in, so a link stops working once it has been used."""

    key_salt = "trunkline.sign-in-link"


def sign_in_link(user: User) -> str:
    return reverse("sign-in-link", args=[user.pk, _Links().make_token(user)])


@require_GET
@never_cache
@transaction.atomic
def follow_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    user = User.objects.select_for_update().filter(pk=user_id, is_active=True).first()
    if user is None or not _Links().check_token(user, token):
        return render(request, "accounts/link_expired.html", status=403)
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    return redirect("first-password")


@login_required
def first_password(request: HttpRequest) -> HttpResponse:
    user = request.user
    assert isinstance(user, User)
    if user.has_usable_password():  # changing one takes the old one
        return redirect("/")
    form = SetPasswordForm(user, request.POST or None)
    if not form.is_valid():
        return render(request, "accounts/first_password.html", {"form": form})
    auth.update_session_auth_hash(request, form.save())
    return redirect("/")
