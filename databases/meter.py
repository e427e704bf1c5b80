"""Feeds libpq a measured amount at a time.

Once libpq has seen a row's length it reads until the row is whole, even a gigabyte of it, in a single call that offers
no way to stop. So the bytes are read here, and handed over through a socket pair that stands in for libpq's own socket
meanwhile. They are never looked at, which is why this works under TLS too.
"""

import os
import socket
from contextlib import suppress

from psycopg.pq.abc import PGconn

_PORTION = 2**17


class Meter:
    def __init__(self, pg: PGconn, copy_of_socket: int) -> None:
        self._pg, self._socket = pg, copy_of_socket
        self._pair: tuple[socket.socket, ...] = ()

    def consume(self) -> int:
        """In place of `consume_input`. Returns how many bytes it took."""
        try:
            portion = b"" if self._pg.flush() else os.read(self._socket, _PORTION)
        except BlockingIOError:
            return 0
        except OSError:
            portion = b""
        if not portion:  # libpq is still sending, or has a failure to find and report
            self._pg.consume_input()
            return 0
        inlet, outlet = self._pair = self._pair or _socket_pair()
        inlet.sendall(portion)
        own = self._pg.socket
        os.dup2(outlet.fileno(), own, inheritable=False)
        with suppress(BlockingIOError):
            while outlet.recv(1, socket.MSG_PEEK):
                self._pg.consume_input()  # if it fails, it has closed `own`, and there is nothing to put back
        os.dup2(self._socket, own, inheritable=False)
        return len(portion)

    def close(self) -> None:
        for end in self._pair:
            end.close()


def _socket_pair() -> tuple[socket.socket, ...]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(False)
        for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            end.setsockopt(socket.SOL_SOCKET, buffer, 2 * _PORTION)
    return pair
