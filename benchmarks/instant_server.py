"""usage: instant_server.py --port PORT

OpenAI's completions and chats on loopback, answered at once. Each token has an event and an HTTP chunk of its
own, as from a real server, but all leave in one write. A word of a prompt counts as a token.
"""

import asyncio
import functools
import json
import re
import sys
from typing import Any, cast

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
MODELS = json.dumps({"object": "list", "data": [{"id": "m", "object": "model"}]}).encode()
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def chunk(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


@functools.cache
def stream(is_chat: bool, input_tokens: int, output_tokens: int) -> bytes:
    kind = "chat.completion.chunk" if is_chat else "text_completion"

    def event(**members: Any) -> bytes:
        whole = {"id": "cmpl-1", "object": kind, "created": 1_700_000_000, "model": "m", **members}
        return chunk(json.dumps(whole, separators=(",", ":")))

    text = {"delta": {"content": " word"}} if is_chat else {"text": " word"}
    token, last = (event(choices=[{"index": 0, **text, "finish_reason": end}]) for end in (None, "length"))
    counts = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    usage = event(choices=[], usage=counts | {"total_tokens": input_tokens + output_tokens})
    return STREAM + token * (output_tokens - 1) + last + usage + chunk("[DONE]") + b"0\r\n\r\n"


def reply_to(head: bytes, body: bytes) -> bytes:
    if head.startswith(b"GET"):
        return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(MODELS), MODELS)
    request = json.loads(body)
    is_chat = "messages" in request
    prompt = request["messages"][-1]["content"] if is_chat else request["prompt"]
    input_tokens = len(prompt.split() if isinstance(prompt, str) else prompt)
    return stream(is_chat, input_tokens, request.get("max_tokens") or request["max_completion_tokens"])


class Connection(asyncio.Protocol):
    pending = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.pending += data
        head, has_head, body = self.pending.partition(b"\r\n\r\n")
        length = LENGTH.search(head)
        if has_head and len(body) >= (int(length[1]) if length else 0):
            self.pending = b""
            self.transport.write(reply_to(head, body))


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[-1])))
