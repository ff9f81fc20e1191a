"""A plain static file server on loopback, which knows nothing of ledgers."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class StaticHost:
    """Serves a folder, and notes the path of each GET in `fetched`."""

    def __init__(self, folder):
        self.fetched = fetched = []

        class Handler(SimpleHTTPRequestHandler):
            def log_request(self, *answer):
                if self.command == "GET":
                    fetched.append(self.path)

            def log_error(self, *error):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
