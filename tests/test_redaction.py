import json
from urllib.parse import quote, quote_plus

import pytest

from redraft.config import Config
from redraft.redaction import redact_secrets


@pytest.mark.parametrize(
    "name",
    ["SERVICE_AUTH", "ACME_APIKEY", "GH_TOKEN", "PGPASSWORD", "DB_PASS", "SESSION_COOKIE", "SENTRY_DSN", "my_secret_2"],
)
@pytest.mark.parametrize("encode", [str, repr, json.dumps, quote, quote_plus, lambda text: str(text.encode())])
def test_a_variable_with_a_secrets_name_is_redacted_in_every_encoding(monkeypatch, name, encode):
    monkeypatch.setenv(name, 'canary "é/\\canary\n')
    redacted = redact_secrets(f"Rejected: {encode('canary "é/\\canary')}")
    assert redacted.startswith("Rejected: ")
    assert "canary" not in redacted


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("SERVICE_AUTH", "Bearer canary", "canary"),
        ("SERVICE_AUTH", "ann:canary", "canary"),
        ("SITE_COOKIE", "theme=dark; sid=canary-12345678; x=1", "canary-12345678"),
        ("DATABASE_URL", "postgres://ann:can%40ry@db/shop", "can@ry"),
        ("FEED", "https://example.com/feed?token=canary", "canary"),
        ("DB_PASSWORD", "hunter2", "hunter2"),
    ],
)
def test_the_secret_part_of_a_value_is_redacted_alone(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    assert redact_secrets(f"Rejected '{secret}'.") == "Rejected '[secret]'."


@pytest.mark.parametrize(
    "template", ["redis://:{}@cache:6379/0", "https://{}@example.com/a.git", "https://example.com/?page=2&api_key={}"]
)
def test_the_credentials_of_any_url_are_redacted(template):
    assert redact_secrets(template.format("canary")) == template.format("[secret]")


def test_variables_that_the_config_names_are_redacted(monkeypatch):
    for name in ("ACME", "TEAM", "WIKI", "HOOK"):
        monkeypatch.setenv(f"CONFIGURED_{name}", f"canary-{name}")
    Config(
        endpoints={"acme": {"api_key_env": "CONFIGURED_ACME", "headers_env": {"x-team": "CONFIGURED_TEAM"}}},
        mcp={"wiki": {"url": "https://example.com/${CONFIGURED_WIKI}"}},
        webhooks={"hook": {"url_env": "CONFIGURED_HOOK"}},
    )
    assert redact_secrets("canary-ACME canary-TEAM canary-WIKI canary-HOOK").split() == ["[secret]"] * 4


def test_ordinary_text_is_unchanged(monkeypatch, tmp_path):
    settings = {
        "GIT_AUTHOR_NAME": "Ann Example",
        "AUTH_METHOD": "password",
        "REQUIRE_AUTH": "true",
        "MAX_TOKENS": "8000",
        "TOKENIZERS_PARALLELISM": "disabled",
        "KEYBOARD": "international",
        "APP_CREDENTIALS": str(tmp_path),
        "SHOP_URL": "https://example.com:8443/shop?page=2",
    }
    for name, value in (settings | {"DB_PASSWORD": "test", "LOCAL_API_KEY": "x"}).items():
        monkeypatch.setenv(name, value)
    text = f"The latest x of ann@example.com, ssh://git@example.com/a: {' '.join(settings.values())}"
    assert redact_secrets(text) == text
