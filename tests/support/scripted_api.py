"""A server on loopback that answers as the Messages API or the Responses API, by a script."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


def text(words):
    return [{"type": "text", "text": words}]


def tool_call(name, **arguments):
    return [{"type": "tool_use", "name": name, "input": arguments}]


def anthropic_usage(number):
    """It differs for each request, so that no sum is right by chance."""
    return {
        "input_tokens": 100 * number,
        "cache_read_input_tokens": 10_000 + number,
        "cache_creation_input_tokens": 2000,
        "output_tokens": 50 * number,
        "output_tokens_details": {"thinking_tokens": 7},
    }


def openai_usage(number):
    return {
        "input_tokens": 1000 * number,
        "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
        "output_tokens": 50,
        "output_tokens_details": {"reasoning_tokens": 20},
        "total_tokens": 1000 * number + 50,
    }


class Refusal(NamedTuple):
    """An error of the API. With the status 200, it comes as an event of the stream."""

    status: int
    error: dict
    headers: tuple = ()


class ScriptedApi(ThreadingHTTPServer):
    """`script(number, request)` gives the blocks of an answer, a `Refusal`, or None to hang up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = lambda number, request: text(f"Answer {number}")
        self.requests, self.answered = [], []
        #: As the programs' proxy, it notes and refuses whatever they want from other hosts.
        self.other_hosts = []
        self.counting, self.closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.other_hosts.append(self.path)
        self.send_error(403)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with self.server.counting:
            self.server.requests.append(request)
            number = len(self.server.requests)
        if (blocks := self.server.script(number, request)) is None:
            return
        if isinstance(blocks, Refusal):
            self._refuse(*blocks)
            return
        is_openai = self.path.endswith("/responses")
        if is_openai and not request.get("stream"):
            kind, body = "application/json", json.dumps(_response(number, request, blocks))
        else:
            events = (_response_events if is_openai else _message_events)(number, request, blocks)
            kind = "text/event-stream"
            body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        self.server.answered.append(number)
        with suppress(ConnectionError):  # The client may have been interrupted.
            self.send_response(200)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    def _refuse(self, status, error, headers):
        kind, body = "application/json", json.dumps({"type": "error", "error": error})
        if status == 200:
            kind, body = "text/event-stream", f"event: error\ndata: {body}\n\n"
        self.send_response(status)
        for name, value in [("content-type", kind), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())


def _message_events(number, request, blocks):
    usage = anthropic_usage(number)
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    at_start = usage | {"output_tokens": 1, "output_tokens_details": None}
    message |= {"model": request["model"], "usage": at_start}
    yield {"type": "message_start", "message": message}
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            start, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            start = {"id": f"toolu_{number}_{index}", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop_reason = "end_turn" if blocks[-1]["type"] == "text" else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}


def _response_events(number, request, blocks):
    response = _response(number, request, blocks)
    yield {"type": "response.created", "response": {"id": response["id"]}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": response["output"][0]}
    yield {"type": "response.completed", "response": response}


def _response(number, request, blocks):
    (block,) = blocks
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"], "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": block["name"]}
        item["arguments"] = json.dumps(block["input"])
        if block["name"].startswith("mcp__"):  # Codex gives each server a namespace.
            item["namespace"], _, item["name"] = block["name"].rpartition("__")
    return {
        "id": f"resp_{number}",
        "object": "response",
        "model": request["model"],
        "status": "completed",
        "output": [item | {"id": f"item_{number}", "status": "completed"}],
        "usage": openai_usage(number),
    }
