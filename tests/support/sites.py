"""The pages on a real server, and a client that shows just what was sent back."""

import http.client
import socket
import threading
from contextlib import closing, contextmanager
from html.parser import HTMLParser
from urllib.parse import urlencode, urljoin, urlsplit

import uvicorn

SAME_ORIGIN = {"Sec-Fetch-Site": "same-origin"}


@contextmanager
def serving(app):
    """Gives the address of an application, which a thread serves."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


def fetch(address, headers=(), form=None, method=None):
    parts = urlsplit(address)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        body = None if form is None else urlencode(form)
        method = method or ("GET" if form is None else "POST")
        connection.request(method, f"{parts.path}?{parts.query}", body, dict(headers))
        response = connection.getresponse()
        return Reply(address, response.status, response.headers, response.read().decode())


class Reply:
    def __init__(self, address, status, headers, source):
        self.address, self.status, self.headers, self.source = address, status, headers, source

    @property
    def elements(self):
        """Pairs of a tag and its attributes."""
        return _Reader(self.source).elements

    @property
    def text(self):
        return " ".join(" ".join(_Reader(self.source).texts).split())

    @property
    def version(self):
        return next(each["data-version"] for _, each in self.elements if each.get("id") == "page")

    def links(self):
        found = (each.get("href", "#") for tag, each in self.elements if tag == "a")
        return {urljoin(self.address, each).partition("#")[0] for each in found}

    def forms(self):
        """For each button: its action, and the address and the fields that it sends."""
        for tag, each in self.elements:
            if tag == "form":
                address, fields = urljoin(self.address, each["action"]), {}
            elif tag == "input":
                fields[each["name"]] = each["value"]
            elif tag == "button":
                yield each["value"], address, fields | {"do": each["value"]}

    def press(self, action, text="", headers=SAME_ORIGIN):
        address, fields = next(rest for name, *rest in self.forms() if name == action)
        return fetch(address, headers, fields | {"text": text})


class _Reader(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)
