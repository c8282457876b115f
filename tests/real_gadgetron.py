"""The real Gadgetron server and client, where they are on PATH."""

import contextlib
import http.server
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import peers
import scans

CLIENT, SERVER = shutil.which("gadgetron_ismrmrd_client"), shutil.which("gadgetron")


def client(port, *arguments):
    """What the client printed. About one run in 70 times out while connecting, by a race of its own."""
    for _ in range(3):
        command = [CLIENT, "-a", "127.0.0.1", "-p", str(port), "-t", "2000", "-G", "dataset", *map(str, arguments)]
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120, check=False
        )
        if not any(sign in result.stdout for sign in ("Error connecting", "Bad file descriptor")):
            break
    assert result.returncode == 0, result.stdout
    return result.stdout


def client_images(port, source, folder, *arguments):
    output = folder / "client.h5"
    output.unlink(missing_ok=True)
    printed = client(port, "-f", source, "-o", output, *arguments)
    assert output.exists(), printed
    return scans.pixels(scans.load_images(output))


class _Storage(http.server.BaseHTTPRequestHandler):
    """Stands in for the storage server, to which the stock NoiseAdjustGadget insists on posting its covariance."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        while size := int(self.rfile.readline(), 16):
            self.rfile.read(size + 2)
        self.rfile.readline()
        self.send_response(201)
        self.end_headers()
        self.wfile.write(b'{"subject": "test"}')

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def gadgetron(home):
    """Its port. `home` becomes its home, and this Python the one that it starts."""
    (home / "share/gadgetron/config").mkdir(parents=True, exist_ok=True)
    port, libraries = peers.free_port(), Path(SERVER).resolve().parents[1] / "lib"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(libraries),
    }
    with contextlib.ExitStack() as stack:
        storage = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), _Storage))
        threading.Thread(target=storage.serve_forever, daemon=True).start()
        stack.callback(storage.shutdown)
        command = [SERVER, "--port", str(port), "--home", home, "--dir", home]
        command += ["--storage_address", f"http://127.0.0.1:{storage.server_port}"]
        log = stack.enter_context((home / "log").open("w"))
        process = stack.enter_context(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
        stack.callback(process.terminate)
        while True:
            assert process.poll() is None, (home / "log").read_text()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as probe:
                probe.sendall(peers.CLOSE)
                break
            time.sleep(0.1)
        yield port
