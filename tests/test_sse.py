import asyncio

from hypothesis import given
from hypothesis import strategies as st

from core import sse


@given(ending=st.sampled_from([b"\n", b"\r\n"]), cuts=st.sets(st.integers(0, 90)))
def test_events_read_the_same_however_the_bytes_are_split(ending, cuts):
    stream = ": note\n\nevent: a\ndata: é\n\ndata:two\ndata: lines\n\ndata: unfinished".encode().replace(b"\n", ending)

    async def reads():
        for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
            yield stream[start:end]

    async def collect():
        return [event async for events in sse.read(reads()) for event in events]

    assert asyncio.run(collect()) == ["é".encode(), b"two\nlines"]
