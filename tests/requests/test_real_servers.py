"""The demo's busy shop, with its own access log and behind a real nginx."""

import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest
from support import wait_until

from pg_spoor.demos import pooled_shop
from pg_spoor.demos.demo import busy_demo, logged_shop, scored_endpoints
from pg_spoor.installation.installer import install

pytestmark = [pytest.mark.slow, pytest.mark.embedded, pytest.mark.python]
NGINX = shutil.which("nginx", path="/usr/sbin:/usr/local/sbin:/usr/local/bin:/usr/bin")
# The log_format is the one that the docs and the error for a log without durations give.
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
    log_format timed '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
                     '"$http_referer" "$http_user_agent" $request_time $msec';
    access_log access.log timed;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        location /static/ { return 200; }
        location / { proxy_pass http://127.0.0.1:%d; }
    }
}
"""


@pytest.fixture
def installed(server):
    with psycopg.connect(server.conninfo(), autocommit=True) as conn:
        install(conn, warm=False)
    return server


@contextmanager
def application(shop):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            shop.answer(int(self.headers["Number"]))
            self.send_response_only(204)
            self.end_headers()

        do_POST = do_GET

    class Server(ThreadingHTTPServer):
        request_queue_size = 100

    with Server(("127.0.0.1", 0), Handler) as served:
        threading.Thread(target=served.serve_forever, args=[0.05]).start()
        try:
            yield served.server_port
        finally:
            served.shutdown()


@contextmanager
def nginx(folder, upstream):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(CONFIGURATION % (port, upstream))
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until((folder / "nginx.pid").exists)  # It is written once the port is open.
            yield port
        finally:
            process.terminate()


def visit(port, number):
    request, browser = pooled_shop.Request.numbered(number), HTTPConnection("127.0.0.1", port)
    for method, path in [(request.method, request.path), ("GET", "/static/shop.css")]:
        browser.request(method, path, headers={"Number": number, "User-Agent": "test"})
        with browser.getresponse() as response:
            assert response.status in (200, 204)
    browser.close()


def check_shares(output, folder):
    rows = [line.rsplit(None, 2) for line in output.rpartition("---\n")[2].splitlines()]
    shares = {name: (float(found[:-1]), float(true[:-1])) for name, found, true in rows}
    assert shares.keys() - {"(background)"} == pooled_shop.ENDPOINTS.keys()
    assert sum(abs(found - true) for found, true in shares.values()) / 2 < 7
    page = (folder / "report.html").read_text()
    assert all(endpoint in page for endpoint in pooled_shop.ENDPOINTS) and "kettles" not in page


def test_the_demo_names_the_endpoints_of_a_busy_pool(installed, tmp_path):
    check_shares(busy_demo(installed, tmp_path, requests=800), tmp_path)


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_a_real_nginx_log_names_them_too(installed, tmp_path):
    log = tmp_path / "postgresql.log"
    with (
        logged_shop(installed, log) as connections,
        application(pooled_shop.Shop(connections)) as upstream,
        nginx(tmp_path, upstream) as port,
        ThreadPoolExecutor(20) as browsers,
    ):
        list(browsers.map(lambda number: visit(port, number), range(800)))
    check_shares(scored_endpoints(installed, log, tmp_path / "access.log"), tmp_path)
