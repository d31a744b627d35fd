"""Authentication, and the Host and Origin checks."""

import stat

import pytest

from redraft import InputError
from redraft.web.access import Access, load_token, parse_origin
from redraft.web.run_service import MAX_BODY_BYTES
from tests.web.helpers import ACCESS, ADDRESS, BEARER, create_http_client, sign_in


async def test_every_route_needs_the_token(unserved):
    pages = ["/", "/?token=wrong", "/?token=é", "/run?id=a", "/run/report?id=a", "/run/draft?id=a&round=1"]
    async with create_http_client(unserved, headers={"origin": ADDRESS, "authorization": "Bearer wrong"}) as http:
        for path in [*pages, "/api/runs", "/api/openapi.json", f"/api/runs?token={ACCESS.token}", "/%61pi/runs"]:
            assert (await http.get(path)).status_code == 401
        for path in "/run/cancel?id=a", "/run/fork?id=a", "/run/attach?id=a", "/api/runs", "/api/runs/a/cancel":
            assert (await http.post(path)).status_code == 401


async def test_a_link_becomes_a_cookie_that_opens_the_pages_but_not_the_api(unserved):
    async with create_http_client(unserved) as http:
        response = await http.get("/run", params={"id": "a/b", "token": ACCESS.token})
        cookie = response.headers["set-cookie"]

        assert response.headers["location"] == "/run?id=a%2Fb"
        assert all(part in cookie for part in ("HttpOnly", "SameSite=lax"))
        assert ACCESS.token not in cookie
        assert (await http.get("/")).status_code == 200
        assert (await http.get("/api/runs")).status_code == 401
        assert (await http.get("/%61pi/runs")).status_code == 404
        assert (await http.get("/api/runs", headers={"authorization": f"Bearer {ACCESS.session}"})).status_code == 401


async def test_signing_in_leads_only_to_our_own_pages(unserved):
    async with create_http_client(unserved) as http:
        response = await http.get(f"{ADDRESS}//elsewhere.test/?token={ACCESS.token}")

    assert response.headers["location"] == "/"


async def test_a_foreign_host_or_origin_is_refused_even_with_the_token(unserved):
    async with sign_in(unserved) as http:
        for host in "elsewhere.test", "localhost.elsewhere.test", "elsewhere.test@localhost", "":
            assert (await http.get("/", headers={"host": host})).status_code == 421
        for origin in "http://elsewhere.test", "http://127.0.0.1:9999", "null", "":
            assert (await http.post("/run/cancel?id=a", headers={"origin": origin})).status_code == 403
        assert (await http.post("/api/runs", headers=BEARER | {"origin": "http://elsewhere.test"})).status_code == 403
        assert (await http.post("/run/cancel?id=no-such-run")).status_code == 404


async def test_behind_a_proxy_its_url_is_allowed_with_a_secure_cookie(unserved):
    url = parse_origin("https://Review.example.test:443/")
    async with create_http_client(unserved, Access(ACCESS.token, url), url, headers={"origin": url}) as http:
        assert "Secure" in (await http.get("/", params={"token": ACCESS.token})).headers["set-cookie"]
        assert (await http.post("/run/cancel?id=no-such-run")).status_code == 404


async def test_a_body_is_bounded_whether_or_not_it_states_its_length(unserved):
    async def iter_chunks():
        for _ in range(MAX_BODY_BYTES // 1_000_000 + 1):
            yield b" " * 1_000_000

    async with create_http_client(unserved, headers=BEARER | {"content-type": "application/json"}) as http:
        for body in b" " * (MAX_BODY_BYTES + 1), iter_chunks():
            assert (await http.post("/api/runs", content=body)).status_code == 413


async def test_even_a_refusal_has_a_strict_policy(unserved):
    async with create_http_client(unserved) as http:
        policy = (await http.get("/")).headers["content-security-policy"]

    assert all(part in policy for part in ("default-src 'none'", "frame-ancestors 'none'"))
    assert "unsafe" not in policy


def test_the_token_is_private_and_lasts_until_it_is_renewed(monkeypatch, tmp_path):
    monkeypatch.setenv("REDRAFT_HOME", str(tmp_path))
    first = load_token()

    assert stat.S_IMODE((tmp_path / "ui-token").stat().st_mode) == 0o600
    assert load_token() == first != load_token(renew=True)
    monkeypatch.setenv("REDRAFT_UI_TOKEN", "short")
    with pytest.raises(InputError, match="16 to 200"):
        load_token()
