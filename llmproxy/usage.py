"""/api/v1/me/usage: what the caller has used, and what their budgets have left."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from django.db.models import Count, F, Sum
from django.db.models.functions import TruncDate
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.models import User
from accounts.rest import AuthenticatedView
from core import openapi
from core.shapes import Shape
from llmproxy import budgets
from llmproxy.models import ModelCall

_DAYS = 30


class DailyUse(Shape):
    day: date
    model: str
    calls: int
    tokens: int
    cost: float | None  # in US dollars, where the price is known


class BudgetStanding(Shape):
    name: str
    unit: Literal["tokens", "cost"]
    limit: float
    spent: float
    resets_on: date


class OwnUsage(Shape):
    since: date
    days: list[DailyUse]
    budgets: list[BudgetStanding]


class Usage(AuthenticatedView):
    @extend_schema(tags=["accounts"], responses={200: openapi.schema(OwnUsage)})
    def get(self, request: Request) -> Response:
        """The caller's model calls of the last 30 days, by day (UTC) and model, and their budgets."""
        today = datetime.now(UTC).date()
        since = today - timedelta(_DAYS - 1)
        joined = User.objects.get(pk=self.caller.id).date_joined  # before then, the name may have been another's
        calls = ModelCall.objects.filter(
            username=self.caller.name, at__gte=max(joined, datetime.combine(since, time(), UTC))
        )
        sums = Count("*"), Sum(F("input_tokens") + F("output_tokens")), Sum("cost")
        grouped = calls.values("model", day=TruncDate("at")).annotate(calls=sums[0], tokens=sums[1], paid=sums[2])
        days = [DailyUse(one["day"], one["model"], one["calls"], one["tokens"], one["paid"]) for one in grouped]
        standings = [BudgetStanding(*one) for one in budgets.standings(self.caller.id, today)]
        return Response(OwnUsage(since, sorted(days, key=lambda one: (one.day, one.model)), standings))
