"""The background job, on Procrastinate's queue in Trunkline's own database. One worker at a time holds it."""

import asyncio
import logging
from contextlib import suppress

import procrastinate
from django.conf import settings
from django.db import connection
from procrastinate.contrib.django import app as queue
from procrastinate.exceptions import AlreadyEnqueued
from psycopg.conninfo import make_conninfo

from core.tasks import in_orm
from documents import vectors

logger = logging.getLogger(__name__)

_EMBED = "embed_documents"
_TICK = 2
_DEAD_AFTER = 10  # seconds without a heartbeat


def request_embedding() -> None:
    with connection.cursor() as cursor:  # looking first keeps the refusal out of PostgreSQL's log
        cursor.execute("SELECT FROM procrastinate_jobs WHERE queueing_lock = %s AND status = 'todo'", [_EMBED])
        if not cursor.rowcount:
            with suppress(AlreadyEnqueued):
                queue.configure_task(_EMBED, lock=_EMBED, queueing_lock=_EMBED).defer()


async def work() -> None:
    """Runs jobs until it is cancelled, through any outage of the database."""
    while True:
        try:
            await _work()
        except Exception as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            logger.warning("The job worker stopped, and will start again: %s", cause.__cause__ or cause)
        await asyncio.sleep(_TICK)


async def _work() -> None:
    options = {"prepare_threshold": None}  # for PgBouncer
    connector = procrastinate.PsycopgConnector(
        conninfo=make_conninfo(**settings.OWN_DATABASE), kwargs=options, min_size=1, max_size=2, timeout=5
    )
    app = procrastinate.App(connector=connector)
    app.task(name=_EMBED)(vectors.embed_all)
    async with app.open_async(), asyncio.TaskGroup() as group:
        sweeping = group.create_task(_sweep(app))
        await app.run_worker_async(
            install_signal_handlers=False,
            delete_jobs="always",
            shutdown_graceful_timeout=0,
            fetch_job_polling_interval=_TICK,
            update_heartbeat_interval=_TICK,
        )
        sweeping.cancel()


async def _sweep(app: procrastinate.App) -> None:
    """Finds the work that no upload announces: after a crash, a pause or a change of model."""
    while True:
        for job in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=_DEAD_AFTER):
            await app.job_manager.finish_job(job, procrastinate.jobs.Status.ABORTED, delete_job=True)
        if await in_orm(vectors.due):
            await in_orm(request_embedding)
        await asyncio.sleep(_TICK)
