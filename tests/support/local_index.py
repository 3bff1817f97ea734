"""A small package index on the loopback address, serving real wheels made on the spot."""

import json
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def write_wheel(folder, name, version, requires=(), source="", files=None):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    contents = {
        **(files or {f"{module}/__init__.py": f"__version__ = {version!r}\n{source}"}),
        f"{info}/METADATA": "\n".join([*lines, *(f"Requires-Dist: {r}" for r in requires), ""]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{p},,{len(t.encode())}\n" for p, t in contents.items())
    contents[f"{info}/RECORD"] += f"{info}/RECORD,,\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{module}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in contents.items():
            wheel.writestr(member, text)
    return path


class LocalIndex(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.projects = {}
        self.requests = []
        self.failure = None  # an HTTP status to give for everything
        self.delay = 0  # seconds before each answer

    def add(self, name, version, day="2024-01-01", yanked=False, **wheel):
        path = write_wheel(self.folder, name, version, **wheel)
        file = {"filename": path.name, "url": f"/files/{path.name}", "hashes": {}, "yanked": yanked}
        if day:
            file["upload-time"] = f"{day}T12:00:00Z"
        self.projects.setdefault(name, []).append(file)
        return path

    def handle_error(self, *arguments):
        """A client that was killed, or gave up waiting."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        index.requests.append(self.path)
        time.sleep(index.delay)
        kind, _, name = self.path.strip("/").partition("/")
        content_type = "application/octet-stream"
        if index.failure:
            return self.send_error(index.failure)
        if kind == "simple" and name in index.projects:
            page = {"meta": {"api-version": "1.0"}, "name": name, "files": index.projects[name]}
            body, content_type = json.dumps(page).encode(), "application/vnd.pypi.simple.v1+json"
        elif kind == "files" and (index.folder / name).is_file():
            body = (index.folder / name).read_bytes()
        else:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body) if self.command == "GET" else None

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass
