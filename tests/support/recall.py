"""How often a question finds the paragraph that it was written on, in XQuAD and SQuAD-it."""

import gzip
import json


def articles(data, language):
    if language == "it":
        return json.loads(gzip.decompress((data / "squad-it/SQuAD_it-test.json.gz").read_bytes()))["data"]
    return json.loads((data / f"xquad/xquad.{language}.json").read_bytes())["data"]


def paragraphs(data, language):
    return [one for article in articles(data, language) for one in article["paragraphs"][:5]][:240]


def upload(api, data, language):
    """Each paragraph as a file of its own."""
    results = api.upload({f"{at}.txt": one["context"] for at, one in enumerate(paragraphs(data, language))})
    while any(api.get(f"/api/v1/documents/{one['id']}").json()["status"] != "ready" for one in results):
        api.indexed(300)


def recall(api, data, language, questions=slice(1)):
    """At 1 and at 5, for each paragraph's first question unless others are named."""
    found = [
        (f"{at}.txt", api.found(asked["question"]))
        for at, one in enumerate(paragraphs(data, language))
        for asked in one["qas"][questions]
    ]
    return tuple(sum(wanted in names[:depth] for wanted, names in found) / len(found) for depth in (1, 5))
