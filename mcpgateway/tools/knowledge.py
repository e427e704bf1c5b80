"""The tool that searches documents."""

from typing import Annotated

import msgspec

from core.errors import Invalid, NotFound
from core.tasks import in_orm
from documents import access, search
from documents.search import Passage
from mcpgateway.tool import Arguments, Call, Tool, about

_VERSION = "latest"  # a collection has no other


class Searching(Arguments):
    query: Annotated[str, about("A question or keywords, in any language.")] = ""
    project_names: Annotated[list[str], about("Collections. Default: all.", max_length=100)] = []
    project_versions: Annotated[list[str], about(f"Only {_VERSION} exists.", max_length=100)] = []
    top_n: Annotated[int, about("Passages to return, up to 20.")] = 5
    list_products: Annotated[bool, about("List the collections instead.")] = False


class Product(msgspec.Struct):
    name: str
    chunks: int


class Products(msgspec.Struct):
    products: list[Product]

    def text(self) -> str:
        listed = (f"Product: {one.name}\n  - Version {_VERSION} ({one.chunks} chunks)" for one in self.products)
        return "\n\n".join(listed) or "There are no documents yet."


class Passages(msgspec.Struct, omit_defaults=True):
    query: str
    passages: list[Passage]
    notice: str = ""

    def text(self) -> str:
        hits = [
            f"Result {number}/{len(self.passages)}\nProject: {one.collection}\nTitle: {one.document}\n"
            f"Section: Page {one.page}\nSimilarity: {one.score:.3f}\n\n{one.text}"
            for number, one in enumerate(self.passages, 1)
        ]
        heading, total = f'Knowledgebase Search Results: "{self.query}"', f"Total: {len(hits)} results"
        return "\n\n".join(filter(None, [heading, self.notice, *hits, total]))


async def search_knowledgebase(call: Call, arguments: Searching) -> Passages | Products:
    collections = await in_orm(access.named, call.caller, arguments.project_names)
    if arguments.list_products:
        return Products([Product(one.name, one.chunks) for one in collections])
    if not arguments.query.strip():
        raise Invalid("Give a `query`, or set `list_products`.")
    if arguments.project_versions and _VERSION not in arguments.project_versions:
        raise NotFound(f"A collection has one version, {_VERSION}. Leave `project_versions` out.")
    found = await search.search(call.caller, collections, arguments.query, min(max(arguments.top_n, 1), 20))
    call.rows = len(found.passages)
    return Passages(arguments.query, found.passages, found.notice)


SEARCH_KNOWLEDGEBASE = Tool(
    "search_knowledgebase",
    "Search the user's documents by words and meaning. Gives file and page.",
    Searching,
    search_knowledgebase,
    needs_database=False,
)
