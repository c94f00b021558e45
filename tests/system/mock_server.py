"""An inference server on loopback that speaks all the protocols, and misbehaves as a test tells it to."""

import contextlib
import itertools
import json
import socket
import struct
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

TYPES = {"FP32": "<f4", "FP16": "<f2", "UINT8": "u1", "INT32": "<i4", "INT64": "<i8"}
TF_TYPES = {"FP32": "DT_FLOAT", "BYTES": "DT_STRING"}


@dataclass
class Seen:
    path: str
    headers: Message
    body: bytes
    port: int

    @property
    def json(self):
        return json.loads(
            self.body[: int(self.headers.get("Inference-Header-Content-Length", len(self.body)))]
        )

    @property
    def tensors(self):
        """KServe's, by name."""
        rest, found = self.body[int(self.headers.get("Inference-Header-Content-Length", 0)) :], {}
        for given in self.json["inputs"]:
            kind = TYPES[given["datatype"]]
            if size := given.get("parameters", {}).get("binary_data_size"):
                values, rest = np.frombuffer(rest[:size], kind), rest[size:]
            else:
                values = np.array(given["data"], kind)
            found[given["name"]] = values.reshape(given["shape"])
        return found


def event(content):
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return f"data: {text}\n\n".encode()


def token(text="é", **more):
    return event({"choices": [{"text": text, **more}]})


def usage(tokens, **more):
    return event({"choices": [], "usage": {"completion_tokens": tokens, "prompt_tokens": 5, **more}})


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # the client hangs up on replies that it refuses
            super().handle()

    def send(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, **{"Content-Length": len(body), **headers})
        self.wfile.write(body)

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def stream(self, pieces):
        """Bytes are sent, and numbers are seconds to wait."""
        self.begin(Transfer_Encoding="chunked", Content_Type="text/event-stream")
        for piece in pieces:
            if isinstance(piece, bytes):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            else:
                time.sleep(piece)
        self.wfile.write(b"0\r\n\r\n")

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def stall(self):
        """Until the client hangs up."""
        self.rfile.read(1)
        self.close_connection = True

    def send_outputs(self, id=None, headers=None, **outputs):
        tensors = [
            {"name": name, "datatype": "FP32", "shape": values.shape, "data": values.ravel().tolist()}
            for name, values in outputs.items()
        ]
        self.send({"id": id or self.seen.json["id"], "outputs": tensors}, **(headers or {}))

    def answer(self, **headers):
        """As a good server would."""
        request = self.seen.json
        if self.path.endswith("/completions"):
            self.stream([*[token()] * request["max_tokens"], usage(request["max_tokens"]), event("[DONE]")])
        elif self.path.endswith(":predict"):
            self.send({"predictions": [[0.5, 0.25]] * len(request.get("instances", "1"))}, **headers)
        else:
            self.send_outputs(y=np.zeros((request["inputs"][0]["shape"][0], 2)), headers=headers)

    def do_GET(self):
        server = self.server
        if server.token and self.headers["Authorization"] != f"Bearer {server.token}":
            return self.send({"error": f"not {self.headers['Authorization']}"}, 401)
        signature = {
            name: {
                "dtype": TF_TYPES.get(kind, f"DT_{kind}"),
                "tensor_shape": {"dim": [{"size": str(size)} for size in shape]},
            }
            for name, kind, shape in server.inputs
        }
        pages = {
            "/v2": {"name": server.software, "version": "1", "extensions": server.extensions},
            "/v2/models": {"models": server.models},
            "/v2/models/m": {
                "inputs": [
                    dict(zip(("name", "datatype", "shape"), one, strict=True)) for one in server.inputs
                ]
            },
            "/v1/models": {"data": [{"id": name, "owned_by": server.software} for name in server.models]},
            "/v1/models/m/metadata": {
                "metadata": {"signature_def": {"signature_def": {"serving_default": {"inputs": signature}}}}
            },
        } | server.pages
        if server.moved and self.path.startswith(server.moved):
            return self.send(b"", 308, Location=f"https://moved.example{self.path}")
        return (
            self.send(pages[self.path]) if self.path in pages else self.send({"error": "no such page"}, 404)
        )

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v2/repository/index":
            return self.send({}, 404)
        self.seen = Seen(self.path, self.headers, body, self.client_address[1])
        self.number = next(self.server.numbers)
        self.server.seen.append(self.seen)
        return self.server.behave(self)


class MockServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, behave=Exchange.answer, tls=None, **settings):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.behave, self.seen, self.numbers = behave, [], itertools.count()
        self.inputs, self.extensions, self.models = [("x", "FP32", [-1, 4])], [], ["m"]
        self.software, self.token = "mock", None
        self.pages, self.moved = {}, ""
        vars(self).update(settings)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"


@pytest.fixture
def mock_server():
    servers = []

    def start(*arguments, **settings):
        servers.append(MockServer(*arguments, **settings))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
