from hypothesis import given
from hypothesis import strategies as st

from core import sse


@given(ending=st.sampled_from([b"\n", b"\r\n"]), cuts=st.sets(st.integers(0, 90)))
def test_events_read_the_same_however_the_bytes_are_split(ending, cuts):
    stream = ": note\n\nevent: a\ndata: é\n\ndata:two\ndata: lines\n\ndata: unfinished".encode().replace(b"\n", ending)

    parser = sse.Parser()
    reads = [stream[start:end] for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True)]
    assert [event for read in reads for event in parser.feed(read)] == ["é".encode(), b"two\nlines"]
