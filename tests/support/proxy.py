"""A TCP proxy on loopback that counts a client's round trips to PostgreSQL."""

import selectors
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

from sqlalchemy import make_url

SYNC = b"S\x00\x00\x00\x04"


class Proxy:
    def __init__(self, url):
        #: What the client sent in each round trip, in the pieces in which it arrived.
        self.flights = []
        self._server = make_url(url)
        self._listener = socket.create_server(("127.0.0.1", 0))
        here = self._server.set(host="127.0.0.1", port=self._listener.getsockname()[1])
        self.url = here.update_query_dict({"sslmode": "disable"}).render_as_string(False)

    @contextmanager
    def counting(self):
        """A list that has the block's round trips once it ends."""
        before, counted = len(self.flights), []
        yield counted
        counted += self.flights[before:]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with ExitStack() as stack, suppress(OSError):
            server = socket.create_connection((self._server.host, self._server.port))
            selector = stack.enter_context(selectors.DefaultSelector())
            for source, sink in ((client, server), (server, client)):
                stack.enter_context(source).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(source, selectors.EVENT_READ, sink)
            flight = None
            while True:
                ready, _ = selector.select()[0]
                if not (data := ready.fileobj.recv(2**20)):
                    return
                if ready.fileobj is server:
                    flight = None
                elif flight is None:
                    self.flights.append(flight := [data])
                else:
                    flight.append(data)
                ready.data.sendall(data)
