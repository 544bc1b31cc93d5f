"""An OpenID provider on loopback, which signs in whoever the test says and checks what a real one checks."""

import base64
import hashlib
import json
import secrets
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlencode

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT, SECRET = "sitefit", "the-client-secret"


class Provider(ThreadingHTTPServer):
    """`claims` go into the next ID token, over the honest ones, and `signer` signs it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signer = new_key()
        self.claims, self.grants = {}, {}

    def __enter__(self):
        Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def env(self):
        settings = {"ISSUER": self.url, "CLIENT_ID": CLIENT, "CLIENT_SECRET": SECRET, "NAME": "Trust login"}
        return {f"SITEFIT_OIDC_{name}": value for name, value in settings.items()}


def new_key():
    return RSAKey.generate_key(2048, {"kid": "one"})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        url = self.server.url
        if path == "/authorize":
            asked, code = dict(parse_qsl(query)), secrets.token_hex()
            self.server.grants[code] = asked
            onward = urlencode({"code": code, "state": asked["state"]})
            self._answer(302, {}, Location=f"{asked['redirect_uri']}?{onward}")
        elif path == "/keys":
            self._answer(200, {"keys": [self.server.key.as_dict(private=False)]})
        else:
            endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            described = {name: f"{url}/{place}" for name, place in endpoints.items()}
            self._answer(
                200, {"issuer": url, "id_token_signing_alg_values_supported": ["RS256"], **described}
            )

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = self.server.grants.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        if (
            self.headers["Authorization"]
            != "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
            or asked.get("code_challenge_method") != "S256"
            or asked["code_challenge"] != challenge.decode().rstrip("=")
            or asked["redirect_uri"] != form["redirect_uri"]
        ):
            return self._answer(400, {"error": "invalid_grant"})
        now = int(time.time())
        honest = {"iss": self.server.url, "aud": CLIENT, "iat": now, "exp": now + 60, "nonce": asked["nonce"]}
        token = jwt.encode({"alg": "RS256", "kid": "one"}, honest | self.server.claims, self.server.signer)
        return self._answer(200, {"access_token": "access", "token_type": "Bearer", "id_token": token})

    def _answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
