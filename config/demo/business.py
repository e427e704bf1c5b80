"""An invented music distributor: a few hits and a long tail, releases that fade, and a market that grows."""

import itertools
import random
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

REVENUE_LINES = 200_000
MONTHS = 36

# code, name, region, share of the market, price level
_TERRITORIES = [
    ("US", "United States", "North America", 30, 1.0),
    ("CA", "Canada", "North America", 5, 0.9),
    ("GB", "United Kingdom", "Europe", 11, 1.05),
    ("DE", "Germany", "Europe", 10, 1.0),
    ("FR", "France", "Europe", 7, 0.95),
    ("IT", "Italy", "Europe", 4, 0.7),
    ("ES", "Spain", "Europe", 4, 0.65),
    ("NL", "Netherlands", "Europe", 3, 1.0),
    ("SE", "Sweden", "Europe", 3, 1.1),
    ("CH", "Switzerland", "Europe", 2, 1.3),
    ("PL", "Poland", "Europe", 2, 0.45),
    ("BR", "Brazil", "Latin America", 6, 0.3),
    ("MX", "Mexico", "Latin America", 5, 0.35),
    ("AR", "Argentina", "Latin America", 2, 0.2),
    ("JP", "Japan", "Asia", 8, 1.0),
    ("KR", "South Korea", "Asia", 4, 0.75),
    ("IN", "India", "Asia", 4, 0.15),
    ("AU", "Australia", "Oceania", 4, 1.0),
    ("NZ", "New Zealand", "Oceania", 1, 0.95),
    ("ZA", "South Africa", "Africa", 1, 0.35),
    ("NG", "Nigeria", "Africa", 1, 0.15),
]
# name, kind, share of the lines, dollars per unit, usual units in a line
_STORES = [
    ("Wavelength", "streaming", 32, 0.0038, 9000),
    ("Tunewell", "streaming", 20, 0.0071, 3500),
    ("Echoport", "streaming", 11, 0.0046, 2200),
    ("Hi-Fi Harbor", "streaming", 5, 0.0112, 500),
    ("Clipstream", "video", 14, 0.0011, 14000),
    ("Loopreel", "video", 8, 0.0004, 22000),
    ("Trackshop", "download", 7, 0.89, 9),
    ("Cratebox", "download", 3, 1.19, 5),
]
_LABELS = """
    Ashgrove Basalt Cinderlane Driftwood Embercoast Foxglove Granitehill Halfmoon Ironbark Juniper Kestrel Lamplight
    Marigold Nightjar Oxbow Parallax Quarryroad Redfern Saltmarsh Tidewater Umber Vesper Wildflower Yarrow Zephyr
    Copperline Stonefruit Loworbit Secondstory Openfield Tinroof Undertow
""".split()
# The first few are alike on purpose: real books have such names, and a question may fit several.
_ACCOUNTS = [
    *("Northlight Records", "Northlight Music", "Northlight Music Group", "North Light Recordings"),
    *("Blue Heron Records", "Blue Heron Sound", "Café Mirage Disques", "Cafe Mirage Music"),
    *map(" ".join, zip(_LABELS, itertools.cycle(["Records", "Music", "Recordings", "Audio", "Sound"]))),
]
_ADJECTIVES = """
    Amber Velvet Hollow Electric Paper Silver Midnight Quiet Neon Wandering Crimson Glass Northern Slow Golden
    Distant Painted Restless Winter Secret Broken Lucky Static Tender
""".split()
_BANDS = """
    Lanterns Orchards Satellites Harbors Antlers Cartographers Monsoons Pylons Meridians Sparrows Turbines Canyons
    Postcards Glaciers Carousels Compasses
""".split()
_SUBJECTS = """
    Morning Highway Letters Weather Rooms Summer Signal River Hours Gardens Motel Horizon Fever Avenue Mirrors
    Islands Parade Echoes Daylight Stations Promises Rain Maps Bloom Tides Windows Radio Embers Ocean Streets
    Machines Holiday Shadows Bridges Season Thunder Hearts Valley Dreams Skyline Circles Flowers Voices Distance
""".split()
_GENRES = {"Pop": 6, "Rock": 5, "Hip-Hop": 5, "Electronic": 5, "Folk": 3, "Jazz": 2, "Latin": 3, "Classical": 1}
_FORMATS = {"single": 1.0, "ep": 1.6, "album": 3.0}  # and how much each is played

type Rows = Iterable[tuple[Any, ...]]


class _Release(NamedTuple):
    id: int
    released_on: date
    popularity: float
    royalty_rate: Decimal


def generate(today: date) -> Iterator[tuple[str, Rows]]:
    """Each table's rows, the same on every machine within a month. Revenue ends with the last full month."""
    rng = random.Random(1)
    now = today.year * 12 + today.month - 1
    months = [date(number // 12, number % 12 + 1, 1) for number in range(now - MONTHS, now)]
    yield "territories", [territory[:3] for territory in _TERRITORIES]
    yield "stores", [(number, *store[:2]) for number, store in enumerate(_STORES, 1)]

    accounts = [
        (
            number,
            name,
            Decimal(rng.choice(["0.70", "0.75", "0.80", "0.85"])),
            months[0] - timedelta(rng.randint(-400, 2500)),
        )
        for number, name in enumerate(_ACCOUNTS, 1)
    ]
    yield "accounts", accounts

    artists, selling = [], []
    releases: list[tuple[Any, ...]] = []
    titles = rng.sample(list(itertools.product(_ADJECTIVES, _SUBJECTS)), len(_ADJECTIVES) * len(_SUBJECTS))
    for artist_id, name in enumerate(rng.sample(list(itertools.product(_ADJECTIVES, _BANDS)), 220), 1):
        account_id, _, rate, signed_on = accounts[artist_id - 1] if artist_id <= len(accounts) else rng.choice(accounts)
        artists.append((artist_id, account_id, " ".join(name), *rng.choices(list(_GENRES), list(_GENRES.values()))))
        fame = rng.lognormvariate(0, 0.8)
        for _ in range(rng.randint(1, 7)):
            (kind,) = rng.choices(list(_FORMATS), [5, 2, 3])
            day = signed_on + timedelta(rng.randint(14, (months[-1] - signed_on).days))
            day -= timedelta((day.weekday() - 4) % 7)  # music comes out on Fridays
            releases.append((len(releases) + 1, artist_id, " ".join(titles.pop()), kind, day))
            selling.append(_Release(len(releases), day, fame * _FORMATS[kind] * rng.lognormvariate(0, 0.4), rate))
    yield "artists", artists
    yield "releases", releases
    yield "statement_lines", ((number, *line) for number, line in enumerate(_revenue(rng, months, selling), 1))


def _revenue(rng: random.Random, months: list[date], releases: list[_Release]) -> Rows:
    markets = list(itertools.product(enumerate(_STORES, 1), _TERRITORIES))
    market_shares = [store[2] * territory[3] for (_, store), territory in markets]
    growth = [1.012**number * (1.15 if month.month == 12 else 1) for number, month in enumerate(months)]
    for month, size in zip(months, growth, strict=True):
        out = [release for release in releases if release.released_on < month + timedelta(25)]
        heat = [release.popularity * (0.3 + 2 * 0.994 ** max(0, (month - release.released_on).days)) for release in out]
        wanted = round(REVENUE_LINES * size / sum(growth))
        sold: set[tuple[int, int]] = set()
        while missing := wanted - len(sold):
            picks = rng.choices(range(len(out)), heat, k=missing)
            sold.update(zip(picks, rng.choices(range(len(markets)), market_shares, k=missing), strict=True))
        for pick, market in sorted(sold):
            (store_id, (_, _, _, price, usual)), (code, _, _, share, level) = markets[market]
            units = 1 + int(usual * (heat[pick] * share / 10) ** 0.6 * rng.lognormvariate(0, 0.5))
            gross = Decimal(round(units * price * level * 100)).scaleb(-2)
            yield out[pick].id, store_id, code, month, units, gross, round(gross * out[pick].royalty_rate, 2)
