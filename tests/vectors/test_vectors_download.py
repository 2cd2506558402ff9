"""Published vectors, from an HTTPS server on loopback that stands in for the real ones."""

import http.server
import io
import shutil
import ssl
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from textfields import DataError, Field, UsageError, Vectors
from textfields._vectors import pretrained

pytest.importorskip("pooch")

VEC = b"2 300\n" + b"cat" + b" 0.25" * 300 + b" \ndog" + b" 0.5" + b" 0.75" * 299 + b" \n"
with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
    for dim in (50, 100):
        archive.writestr(f"glove.6B.{dim}d.txt", "cat" + f" {dim}" * dim + "\n")
FILES = {"/wiki.en.vec": VEC, "/glove.6B.zip": file.getvalue()}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        fault, body = self.server.fault, FILES.get(self.path.removeprefix("/moved"))
        self.server.asked.append(self.path)
        if body is None:
            self.send_error(404)
        elif fault in ("https", "http") and not self.path.startswith("/moved"):
            self.send_response(302)
            port = self.server.server_address[1]
            self.send_header("Location", f"{fault}://127.0.0.1:{port}/moved{self.path}")
            self.send_header("Content-Length", "0")
            self.end_headers()
        else:
            self.send_response(200)
            if fault not in ("cut, no length", "last digit, no length", "page"):
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            body = b"<!doctype html><p>Sign in" if fault == "page" else body
            body = body[:-3] if fault.startswith("last digit") else body
            self.wfile.write(body[:-200] if fault.startswith("cut") else body)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl, to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


@pytest.fixture(autouse=True)
def server(certificate, monkeypatch, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.fault, server.asked = "", []
        for name in ("GLOVE", "FASTTEXT"):
            monkeypatch.setattr(pretrained, name, f"https://127.0.0.1:{server.server_address[1]}")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate[0]))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TEXTFIELDS_CACHE", str(tmp_path))
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def cached(tmp_path):
    return [path.name for path in (tmp_path / "vectors").iterdir() if path.suffix != ".lock"]


def test_one_download_serves_every_width_and_caller(server, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        narrow, wide = pool.map(Vectors.pretrained, ["glove.6B.50d", "glove.6B.100d"])
    assert (narrow["cat"].tolist(), wide["cat"].tolist()) == ([50] * 50, [100] * 100)
    assert server.asked == ["/glove.6B.zip"]
    assert cached(tmp_path) == ["glove.6B.zip"]


def test_a_field_takes_names_and_a_file_of_that_name_wins(server, tmp_path, monkeypatch):
    server.fault = "https"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "glove.6B.50d").write_text("dog 1 2\n")
    field = Field()
    field.build_vocab(["dog"], vectors=["fasttext.en.300d", "glove.6B.50d"])
    assert field.vectors["dog"].tolist() == [0.5, *[0.75] * 299, 1, 2]


@pytest.mark.parametrize("name", ["glove.6B.50d", "fasttext.en.300d"])
@pytest.mark.parametrize(
    "fault", ["cut", "cut, no length", "last digit, no length", "page", "http"]
)
def test_a_bad_download_is_never_kept(server, tmp_path, fault, name):
    server.fault = fault
    with pytest.raises(DataError, match="not HTTPS" if fault == "http" else "Nothing was kept"):
        Vectors.pretrained(name)
    assert cached(tmp_path) == []
    server.fault = ""
    assert Vectors.pretrained(name, vocab=["cat"]).tokens == ("cat",)


def test_an_unknown_certificate_is_refused(server, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(DataError, match="CERTIFICATE_VERIFY_FAILED"):
        Vectors.pretrained("glove.6B.50d")
    assert server.asked == []


def test_unknown_names(server):
    with pytest.raises(UsageError, match=r"Did you mean 'glove\.6B\.100d'"):
        Vectors.pretrained("glove.6b.100d")
    with pytest.raises(UsageError):
        Vectors.pretrained("fasttext.../en.300d")
    assert server.asked == []
    with pytest.raises(DataError, match="404"):
        Vectors.pretrained("fasttext.zz.300d")
