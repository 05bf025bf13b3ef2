"""A loopback server that speaks OpenAI's chat protocol."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def fitting(schema):
    """A value of that shape; of several choices, the last."""
    if "enum" in schema:
        return schema["enum"][-1]
    if schema["type"] == "object":
        return {name: fitting(part) for name, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [fitting(schema["items"])]
    return {"boolean": True, "number": 1}.get(schema["type"], "finish[text]")


def obliging(request):
    """Full marks where a schema is given, and otherwise one sentence."""
    if form := request.get("response_format"):
        return json.dumps(fitting(form["json_schema"]["schema"]))
    return "A plain reply."


class OpenAIServer(ThreadingHTTPServer):
    """`reply(request)` gives text, an HTTP status, or a (text, finish reason) pair."""

    daemon_threads = True

    def __init__(self, reply=obliging):
        super().__init__(("127.0.0.1", 0), Handler)
        self.reply, self.requests = reply, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = self.server.reply(request)
        if isinstance(reply, int):
            return self.send(reply, json.dumps({"error": {"message": f"status {reply}"}}))
        text, ending = reply if isinstance(reply, tuple) else (reply, "stop")
        message = {"role": "assistant", "content": text}
        base = {"id": f"reply-{len(self.server.requests)}", "created": 0, "model": request["model"]}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        if not request.get("stream"):
            choices = [{"index": 0, "message": message, "finish_reason": ending}]
            return self.send(200, json.dumps({**base, "choices": choices, "usage": usage}))
        base["object"] = "chat.completion.chunk"
        chunks = [{**base, "choices": [{"index": 0, "delta": message, "finish_reason": ending}]}]
        if request.get("stream_options", {}).get("include_usage"):
            chunks.append({**base, "choices": [], "usage": usage})
        events = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
        return self.send(200, events, "text/event-stream")

    def send(self, status, body, kind="application/json"):
        with suppress(OSError):  # the client may have timed out
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body.encode())))
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass
