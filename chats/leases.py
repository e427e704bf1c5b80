"""Which process is writing an answer, so that a restart need not wait for a dead one's lease to lapse."""

import os
import socket
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

import psutil
from django.utils import timezone

from chats.models import Message

LENGTH = timedelta(seconds=10)


def take(answer: Message) -> None:
    answer.lease_holder, answer.lease_until = f"{_machine()} {os.getpid()}", timezone.now() + LENGTH


def end_those_of_the_dead() -> None:
    now = timezone.now()
    held = Message.objects.filter(lease_until__gt=now, lease_holder__startswith=f"{_machine()} ")
    dead = [
        pk for pk, holder in held.values_list("pk", "lease_holder") if not psutil.pid_exists(int(holder.split()[-1]))
    ]
    held.filter(pk__in=dead).update(lease_until=now)


@cache
def _machine() -> str:
    """Where a process id has its meaning. Containers can share a host's name, and not its processes."""
    with suppress(OSError):
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}{Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()
