"""A Weights & Biases server on loopback, with faults on demand.

It keeps runs, and reads each request by the schema's field names, so that it treats the official
client and trainhost alike. What breaks the protocol is noted in `violations`.
"""

import base64
import json
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

KEY = "0123456789abcdef0123456789abcdef01234567"
CREDENTIALS = base64.b64encode(f"api:{KEY}".encode()).decode()
HISTORY, SUMMARY = "wandb-history.jsonl", "wandb-summary.json"
LONGEST_REQUEST = 10 << 20
Json = dict[str, Any]


@dataclass
class Reply:
    status: int = 200  # 0 drops the connection
    body: Any = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    is_stored: bool = False  # as a fault: the request takes effect all the same


@dataclass
class Request:
    kind: str  # "stream", "put", "elsewhere", or the first field of a GraphQL operation
    path: str
    headers: Message
    body: bytes
    time: float = field(default_factory=time.monotonic)

    @property
    def json(self) -> Json:
        def refuse(word: str) -> None:
            raise ValueError(f"{word} is not JSON")

        return json.loads(self.body, parse_constant=refuse)

    @property
    def arguments(self) -> Json:
        """A GraphQL operation's arguments and input fields, by their names in the schema."""
        variables = self.json.get("variables") or {}
        pairs = re.findall(r"(\w+):\s*\$(\w+)", self.json["query"])
        return {name: variables.get(variable) for name, variable in pairs}

    @property
    def types(self) -> dict[str, str]:
        query = self.json["query"]
        declared = dict(re.findall(r"\$(\w+):\s*([\w\[\]!]+)", query))
        return {name: declared[used] for name, used in re.findall(r"(\w+):\s*\$(\w+)", query)}


@dataclass
class Run:
    fields: Json = field(default_factory=dict)
    streams: dict[str, list[str]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    uploaded: list[str] = field(default_factory=list)
    exit_codes: list[int] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        return self.streams.get(HISTORY, [])

    @property
    def rows(self) -> list[Json]:
        return [json.loads(line) for line in self.lines]

    @property
    def steps(self) -> list[int]:
        return [row["_step"] for row in self.rows]

    @property
    def summary(self) -> Json:
        return json.loads(self.streams[SUMMARY][0])

    @property
    def config(self) -> Json:
        return {key: item["value"] for key, item in json.loads(self.fields["config"]).items()}


def selected(value: Any, words: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: selected(item, words) for key, item in value.items() if key in words}
    return [selected(item, words) for item in value] if isinstance(value, list) else value


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Listener"

    def answer(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        is_whole = len(body) == length  # a killed client leaves half a request
        owner = self.server.owner
        reply = owner.receive(self.command, self.path, self.headers, body) if is_whole else Reply(0)
        if not reply.status:
            self.close_connection = True
            return
        text = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(text)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PUT = do_CONNECT = answer

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Listener(ThreadingHTTPServer):
    owner: "Server"

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.socket.bind(self.server_address)  # without the base class's look-up of a name

    def handle_error(self, request: Any, client_address: Any) -> None:
        pass  # clients hang up on purpose here


class Server:
    def __init__(self, certificate: Path | None = None) -> None:
        self.runs: dict[str, Run] = {}  # by "entity/project/id"
        self.requests: list[Request] = []
        self.violations: list[str] = []
        self.fault: Callable[[Request], Reply | None] = lambda request: None
        self.lock = threading.Lock()
        self.certificate = certificate
        # Holds the port while the server is away, so that no other program is ever reached.
        self.holder = socket.socket()
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.holder.bind(("127.0.0.1", 0))
        self.machine = f"127.0.0.1:{self.holder.getsockname()[1]}"
        self.address = f"{'https' if certificate else 'http'}://{self.machine}"
        self.come_back()

    def come_back(self) -> None:
        self.listener = Listener(self.holder.getsockname(), Handler)
        self.listener.owner = self
        if self.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate)
            self.listener.socket = context.wrap_socket(self.listener.socket, server_side=True)
        threading.Thread(target=self.listener.serve_forever, args=[0.01], daemon=True).start()

    def go_away(self) -> None:
        self.listener.shutdown()
        self.listener.server_close()

    def close(self) -> None:
        self.go_away()
        self.holder.close()

    @property
    def run(self) -> Run:
        (only,) = self.runs.values()
        return only

    def asked(self, kind: str) -> list[Request]:
        return [request for request in self.requests if request.kind == kind]

    def environment(self, home: Path) -> dict[str, str]:
        """All that a client gets. As its proxy, this server catches what is meant for others."""
        return {
            "HOME": str(home),
            "WANDB_BASE_URL": self.address,
            "WANDB_API_KEY": KEY,
            "WANDB_ERROR_REPORTING": "false",
            "http_proxy": f"http://{self.machine}",
            "https_proxy": f"http://{self.machine}",
            "no_proxy": "127.0.0.1",
        }

    def receive(self, method: str, path: str, headers: Message, body: bytes) -> Reply:
        request = Request("elsewhere", path, headers, body)
        try:
            if method == "PUT" and path.startswith("/store/"):
                request.kind = "put"
            elif method == "POST" and re.fullmatch(r"/files/.*/file_stream", path):
                request.kind = "stream"
            elif method == "POST" and path == "/graphql":
                request.kind = re.findall(r"\{\s*(\w+)", request.json["query"])[0]
            self.requests.append(request)
            fault = self.fault(request)
            if fault and not fault.is_stored:
                return fault
            with self.lock:
                reply = self.serve(request)
            return fault or reply
        except Exception as error:
            self.violations.append(f"{method} {path}: {error!r}")
            return Reply(400)

    def serve(self, request: Request) -> Reply:
        assert request.kind != "elsewhere" and "Expect" not in request.headers
        if request.kind == "put":
            return self.store(request)
        if request.headers["Authorization"] != f"Basic {CREDENTIALS}":
            return Reply(401, {"errors": [{"message": "user is not logged in"}]})
        assert request.headers["Content-Type"] == "application/json"
        assert len(request.body) <= LONGEST_REQUEST
        if request.kind == "stream":
            return self.append(request)
        query = request.json["query"]
        if probes := re.findall(r"(\w+): __type", query):  # for optional features
            return Reply(body={"data": dict.fromkeys(probes, {"fields": [], "inputFields": []})})
        declared = re.findall(r"\$(\w+):", query)
        assert all(len(re.findall(rf"\${name}\b", query)) > 1 for name in declared)
        resolve = {
            "viewer": lambda request: {"id": "user", "entity": "someone", "username": "someone"},
            "serverInfo": lambda request: {"features": []},
            "model": self.find,
            "upsertBucket": self.upsert,
            "createRunFiles": self.place_files,
        }.get(request.kind, lambda request: None)
        data = {request.kind: resolve(request)}
        return Reply(body={"data": selected(data, set(re.findall(r"\w+", query)))})

    def bucket(self, path: str) -> Json:
        run, (entity, project, name) = self.runs[path], path.split("/")
        config = json.loads(run.fields.get("config", "{}"))
        return {
            "id": f"opaque:{path}",
            "name": name,
            "displayName": run.fields.get("displayName"),
            "tags": run.fields.get("tags", []),
            "config": json.dumps(config),
            "wandbConfig": json.dumps(config.get("_wandb", {}).get("value", {})),
            "summaryMetrics": run.streams.get(SUMMARY, ["{}"])[0],
            "historyLineCount": len(run.lines),
            "eventsLineCount": len(run.streams.get("wandb-events.jsonl", [])),
            "logLineCount": len(run.streams.get("output.log", [])),
            "historyTail": json.dumps(run.lines[-1:]),
            "eventsTail": "[]",
            "project": {"id": project, "name": project, "entity": {"id": entity, "name": entity}},
        }

    def find(self, request: Request) -> Json:
        variables = request.json["variables"]
        project, name = re.findall(r"\w+\(name: \$(\w+)", request.json["query"])[:2]
        entity = request.arguments["entityName"] or "someone"
        path = f"{entity}/{variables[project]}/{variables[name]}"
        return {"id": "project", "bucket": self.bucket(path) if path in self.runs else None}

    def upsert(self, request: Request) -> Json:
        given = {key: value for key, value in request.arguments.items() if value is not None}
        path = f"{given.get('entityName') or 'someone'}/{given['modelName']}/{given['name']}"
        is_new = path not in self.runs
        assert given.get("id", f"opaque:{path}") == f"opaque:{path}"
        self.runs.setdefault(path, Run()).fields.update(given)
        return {"bucket": self.bucket(path), "inserted": is_new}

    def place_files(self, request: Request) -> Json:
        given = request.arguments
        path = f"{given['entityName']}/{given['projectName']}/{given['runName']}"
        return {
            "runID": path,
            "uploadHeaders": ["X-Signed:a:b"],
            "files": [
                {"name": name, "uploadUrl": f"{self.address}/store/{path}/{name}"}
                for name in given["files"]
            ],
        }

    def store(self, request: Request) -> Reply:
        assert request.headers["X-Signed"] == "a:b"
        assert "Authorization" not in request.headers and "Content-Type" not in request.headers
        *path, name = request.path.removeprefix("/store/").split("/", 3)
        self.runs["/".join(path)].files[name] = request.body
        return Reply(body="")

    def append(self, request: Request) -> Reply:
        run, body = self.runs[unquote("/".join(request.path.split("/")[2:5]))], request.json
        for name, part in body.get("files", {}).items():
            lines, offset, content = (
                run.streams.setdefault(name, []),
                part["offset"],
                part["content"],
            )
            had = lines[offset : offset + len(content)]
            assert offset <= len(lines), "a gap"
            assert name != HISTORY or had == content[: len(had)], "rows were overwritten"
            lines[offset : offset + len(content)] = content
        run.uploaded += body.get("uploaded", [])
        if body.get("complete"):
            run.exit_codes.append(body["exitcode"])
        return Reply()
