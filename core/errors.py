"""Domain errors. Services raise them; each wire dialect renders them in one place."""

import math


class TrunklineError(Exception):
    """A failure whose message is written for the caller: what is wrong, and what to do."""

    status = 500
    code = ""  # for programs, in the dialects that have a place for one
    headers: dict[str, str] = {}


class Unexpected(TrunklineError):
    def __init__(self) -> None:
        super().__init__("Something went wrong on the server. Its log has the details.")


class Invalid(TrunklineError):
    status = 400


class Unauthenticated(TrunklineError):
    status = 401
    headers = {"WWW-Authenticate": "Bearer"}


class Forbidden(TrunklineError):
    status = 403


class NotFound(TrunklineError):
    status = 404


class MethodNotAllowed(TrunklineError):
    status = 405

    def __init__(self, method: str, allowed: str) -> None:
        super().__init__(f"{method} is not allowed here. Use {allowed}.")
        self.headers = {"Allow": allowed}


class Conflict(TrunklineError):
    status = 409


class TooLarge(TrunklineError):
    status = 413

    def __init__(self, limit: int, what: str = "The request body") -> None:
        super().__init__(f"{what} is larger than the limit of {limit:,} bytes.")


class RateLimited(TrunklineError):
    status = 429

    def __init__(self, message: str, wait: float) -> None:
        seconds = max(1, math.ceil(wait))
        super().__init__(f"{message} Try again in {seconds} s.")
        self.headers = {"Retry-After": str(seconds)}


class UpstreamFailed(TrunklineError):
    status = 502


class Unavailable(TrunklineError):
    status = 503
