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


def log_in(link):
    """The page to which a link of `planstore ui` leads. It has the `cookie`, as a header."""
    reply = fetch(link)
    cookie = {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}
    while reply.status == 303:
        reply = fetch(urljoin(reply.address, reply.headers["Location"]), cookie)
    reply.cookie = cookie
    return reply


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


class Site:
    """The addresses of the pages."""

    def __init__(self, top):
        self.top = top

    def home(self, plan):
        return f"{self.top}?{urlencode({'project': plan.project_id})}"

    def spend(self, plan):
        return f"{self.top}spend?{urlencode({'project': plan.project_id})}"

    def plan(self, plan, **more):
        return f"{self.top}plan?{urlencode({'plan': plan.id, **more})}"

    def task(self, plan, id, **more):
        return f"{self.top}task?{urlencode({'plan': plan.id, 'task': id, **more})}"

    def crawl(self):
        """Every page that a link leads to, but for those that differ only in how they list."""
        found, waiting = {}, [self.top]
        while waiting:
            if (address := waiting.pop()) not in found and address.count("&") < 3:
                found[address] = page = fetch(address)
                if page.status == 303:
                    waiting.append(urljoin(address, page.headers["Location"]))
                elif "/log?" not in address:
                    waiting += page.links()
        return [page for page in found.values() if page.status != 303]
