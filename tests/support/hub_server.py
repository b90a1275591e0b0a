"""A fake Hugging Face Hub, with the endpoints that streaming a data set needs."""

import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "a" * 40


def create_server(dataset_name, files):
    """Return a loopback server for the data set `dataset_name`, whose `files` map paths to bytes."""
    api_path = f"/api/datasets/{dataset_name}"
    download_prefix = f"/datasets/{dataset_name}/resolve/{COMMIT}/"
    entries = [
        {"type": "file", "path": path, "size": len(content), "oid": COMMIT} for path, content in files.items()
    ]
    info = {"id": dataset_name, "sha": COMMIT, "siblings": [{"rfilename": path} for path in files]}
    json_routes = {
        api_path: info,
        f"{api_path}/revision/{COMMIT}": info,
        f"{api_path}/tree/{COMMIT}": entries,
    }

    def get_body(method, path):
        if path in json_routes:
            return json.dumps(json_routes[path]).encode()
        if method == "POST" and path == f"{api_path}/paths-info/{COMMIT}":
            return json.dumps(entries).encode()
        return files.get(path.removeprefix(download_prefix))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.command == "POST":
                self.rfile.read(int(self.headers["Content-Length"]))
            body = get_body(self.command, unquote(urlsplit(self.path).path).rstrip("/"))
            start, _, end = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
            content = (body or b"")[int(start) : int(end) + 1 if end else None]
            if body is None:
                self.send_response(HTTPStatus.NOT_FOUND)
                self.send_header("X-Error-Code", "EntryNotFound")
            elif "Range" in self.headers:
                self.send_response(HTTPStatus.PARTIAL_CONTENT)
            else:
                self.send_response(HTTPStatus.OK)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{abs(hash(body)):040x}"')
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

        do_HEAD = do_GET
        do_POST = do_GET

        def log_message(self, *_):
            pass

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)
