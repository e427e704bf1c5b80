from django.contrib.admin.views.decorators import staff_member_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.callers import caller_for
from databases.targets import granted
from llmproxy import catalog


@staff_member_required
def page(request: HttpRequest) -> HttpResponse:
    assert request.user.pk is not None
    caller, known = caller_for(request.user.pk), catalog.load()
    models = [known.name_of(model) for model in known.chatting(caller)]
    return render(request, "chats/debug.html", {"models": models, "databases": list(granted(caller))})
