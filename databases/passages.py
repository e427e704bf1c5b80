"""Picks, from the text of the nearest rows, the passages that are worth a model's tokens."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from databases.neighbours import Neighbour

_BYTES_PER_TOKEN = 4
_OVERLAP_TOKENS = 25
_MEANING = 0.7  # the share of a score that comes from its row's distance; the rest is from the query's words
_SIDE_WEIGHT = 0.3 / 0.7  # of a title, against a body
_K1, _B = 1.2, 0.75  # BM25's usual constants
_MOST_CANDIDATES = 500  # choosing among them takes quadratic time
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")  # Chinese and Japanese go by the character
_TO_LAST_SPACE, _TO_FIRST_SPACE = re.compile(rb"(?s).*\s"), re.compile(rb"\S*\s")


class Passage(msgspec.Struct):
    rank: int  # its row's, from 1
    id: dict[str, str] | None
    column: str
    chunk: int  # its place in that value, from 1
    text: str
    tokens: int
    score: float = 0


class _Candidate(NamedTuple):
    passage: Passage
    words: Counter[str]


def choose(
    rows: list[Neighbour], query: str, body: str | None, *, size: int, relevance: float, budget: int
) -> tuple[list[Passage], bool]:
    """The best passages that fit in `budget` tokens, and whether others were left out.

    `body` is the column that was embedded, if that is known. `relevance` is the lambda of maximal marginal relevance.
    """
    by_row = _scored(rows, query, body or _wordiest(rows), min(size, budget))
    share = _MOST_CANDIDATES // max(len(rows), 1)
    best = [one for row in by_row for one in sorted(row, key=lambda one: -one.passage.score)[:share]]
    chosen = []
    for passage in _varied(best, relevance):
        if (budget := budget - passage.tokens) < 0:
            break
        chosen.append(passage)
    return chosen, len(chosen) < sum(map(len, by_row))


def chunks(text: str, tokens: int) -> Iterator[str]:
    """Overlapping pieces of at most this many tokens, cut between words where there are any."""
    data, start = text.strip().encode(), 0
    size, overlap = tokens * _BYTES_PER_TOKEN, min(_OVERLAP_TOKENS, tokens // 4) * _BYTES_PER_TOKEN
    while start < len(data):
        end = start + size
        if end < len(data) and (space := _TO_LAST_SPACE.match(data, start + size // 2, end)):
            end = space.end()
        # A character that is cut in two here is whole in the neighbouring piece.
        if piece := data[start:end].decode(errors="ignore").strip():
            yield piece
        if end >= len(data):
            return
        space = _TO_FIRST_SPACE.match(data, end - overlap - 1, end)
        start = space.end() if space else end - overlap


def _wordiest(rows: list[Neighbour]) -> str:
    sizes: Counter[str] = Counter()
    for row in rows:
        # Spaces count, so that prose beats a longer URL or hash.
        sizes.update({column: len(text.encode()) + 20 * text.count(" ") for column, text in row.texts.items()})
    return max(sizes, key=sizes.__getitem__, default="")


def _scored(rows: list[Neighbour], query: str, body: str, size: int) -> list[list[_Candidate]]:
    """Each row's passages. Those from beside its body, as in a title or a status, must share a word with the query."""
    candidates = [
        _Candidate(Passage(rank, row.key or None, column, number, piece, _tokens(piece)), _words(piece))
        for rank, row in enumerate(rows, 1)
        for column, text in row.texts.items()
        for number, piece in enumerate(chunks(text, size), 1)
    ]
    by_row: list[list[_Candidate]] = [[] for _ in rows]
    for candidate, match in zip(candidates, _bm25([one.words for one in candidates], _words(query)), strict=True):
        passage = candidate.passage
        row, spread = rows[passage.rank - 1], rows[-1].distance - rows[0].distance
        beside = passage.column != body and row.texts.get(body, "").strip()
        if match or not beside:
            nearness = (rows[-1].distance - row.distance) / spread if spread else 1
            passage.score = round((_MEANING * nearness + (1 - _MEANING) * match) * (_SIDE_WEIGHT if beside else 1), 4)
            by_row[passage.rank - 1].append(candidate)
    return by_row


def _bm25(texts: list[Counter[str]], query: Counter[str]) -> list[float]:
    """Scaled so that the best is 1."""
    shared = [[word for word in text if word in query] for text in texts]
    holders = Counter(word for words in shared for word in words)
    if not holders:
        return [0] * len(texts)
    rarity = {word: math.log(1 + (len(texts) - count + 0.5) / (count + 0.5)) for word, count in holders.items()}
    usual_length = sum(text.total() for text in texts) / len(texts)
    scores = []
    for text, words in zip(texts, shared, strict=True):
        damping = _K1 * (1 - _B + _B * text.total() / usual_length)
        scores.append(sum(rarity[word] * text[word] / (text[word] + damping) for word in words))
    best = max(scores)
    return [score / best for score in scores]


def _varied(candidates: list[_Candidate], relevance: float) -> Iterator[Passage]:
    """Maximal marginal relevance: the next is the best once its likeness to those before is counted against it."""
    scores, words = [one.passage.score for one in candidates], [set(one.words) for one in candidates]
    likeness = dict.fromkeys(range(len(candidates)), 0.0)
    while likeness:
        best = max(likeness, key=lambda at: (relevance * scores[at] - (1 - relevance) * likeness[at], scores[at]))
        del likeness[best]
        yield candidates[best].passage
        for at in likeness:
            if common := len(words[at] & words[best]):
                likeness[at] = max(likeness[at], common / (len(words[at]) + len(words[best]) - common))


def _words(text: str) -> Counter[str]:
    return Counter(_WORD.findall(text.casefold()))


def _tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / _BYTES_PER_TOKEN)
