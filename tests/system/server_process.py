"""Runs another maker's server on a free port of loopback."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress


@contextmanager
def serving(command, port_option, ready_path, folder, grace_s=0, **variables):
    """Gives the URL, and the text of a page. The server has `grace_s` to clean up before it is killed."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def page(path):
        return direct.open(url + path, timeout=60).read().decode()

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [*command, port_option, str(port)], stdout=log, stderr=log, env=os.environ | variables
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 280
            while True:
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                with suppress(OSError):
                    page(ready_path)
                    break
                time.sleep(0.1)
            yield url, page
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(grace_s)
            server.kill()
