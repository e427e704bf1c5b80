"""Who is asking. A token and a login give the same caller."""

from dataclasses import dataclass

from accounts.cache import Cached
from accounts.models import User
from core.errors import Forbidden, Unauthenticated


@dataclass(frozen=True, slots=True)
class Caller:
    id: int
    name: str
    is_staff: bool
    is_superuser: bool
    permissions: frozenset[str]
    token_id: int | None = None

    def may(self, permission: str) -> bool:
        return self.is_superuser or permission in self.permissions

    def require(self, permission: str) -> None:
        if not self.may(permission):
            raise Forbidden(f"You lack the permission {permission}. An administrator can grant it.")


@Cached
def caller_for(user_id: int) -> Caller:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user is None:
        raise Unauthenticated("This account is disabled.")
    return Caller(user.pk, user.username, user.is_staff, user.is_superuser, frozenset(user.get_all_permissions()))
