"""Who is asking. A token and a login give the same caller."""

from dataclasses import dataclass

from accounts.cache import Cached
from accounts.models import GroupRate, User
from accounts.windows import Rate
from core.errors import Forbidden, Unauthenticated


@dataclass(frozen=True, slots=True)
class Caller:
    id: int
    name: str
    is_staff: bool
    is_superuser: bool
    permissions: frozenset[str]
    token_id: int | None = None
    rates: tuple[Rate, ...] = ()  # set by their groups, in place of the defaults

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
    permissions = frozenset(user.get_all_permissions())
    return Caller(user.pk, user.username, user.is_staff, user.is_superuser, permissions, rates=_rates(user))


def _rates(user: User) -> tuple[Rate, ...]:
    """For each scope, the most generous among the user's groups: the fastest, then the one with the largest burst."""
    rows = GroupRate.objects.filter(group__user=user).values_list("scope", "calls", "seconds")
    rates = sorted(map(Rate._make, rows), key=lambda rate: (rate.calls / rate.seconds, rate.calls))
    return tuple({rate.scope: rate for rate in rates}.values())
