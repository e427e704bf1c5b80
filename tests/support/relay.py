"""A TCP relay on loopback that can change what passes through it. Returning nothing drops the connection."""

import socket
import threading
from contextlib import contextmanager, suppress


def _pump(source, sink, change):
    with suppress(OSError):
        while data := change(source.recv(2**20)):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
    source.close()


@contextmanager
def relay(port, up=bytes, down=bytes):
    def accept():
        with suppress(OSError):
            while client := listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", port))
                for direction in ((client, server, up), (server, client, down)):
                    threading.Thread(target=_pump, args=direction, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
