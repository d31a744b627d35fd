from functools import partial

import pytest

from redraft import Context
from redraft.config import Config
from redraft.functions import FunctionError, FunctionRegistry

CONTEXT = Context(run_id="run", task="Write.")


def annotated_context(draft, limit=100, run: Context | None = None):
    return run


def annotated_limit(draft, limit: int | None = None):
    return limit


async def call_function(function):
    return await FunctionRegistry(Config(), {"check": function}).call("check", "draft", CONTEXT, seconds=60)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda draft: draft, "draft"),
        (lambda draft="": draft, "draft"),
        (lambda draft, run: run, CONTEXT),
        (lambda draft, context=None: context, CONTEXT),
        (lambda draft, run=None, /: run, CONTEXT),
        (lambda draft, *, context: context, CONTEXT),
        (lambda draft, limit=None, ctx=None: (limit, ctx), (None, CONTEXT)),
        (annotated_context, CONTEXT),
        (lambda draft, limit=100: limit, 100),
        (lambda draft, context="retail": context, "retail"),
        (annotated_limit, None),
        (partial(lambda draft, limit: limit, limit=None), None),
    ],
)
async def test_only_a_parameter_that_is_meant_for_the_context_gets_it(function, expected):
    assert await call_function(function) == expected


async def test_an_exception_is_redacted_and_a_finding_is_not(monkeypatch):
    def raise_error(draft):
        raise RuntimeError("Rejected canary-value")

    monkeypatch.setenv("SERVICE_AUTH", "canary-value")
    with pytest.raises(FunctionError, match=r"RuntimeError: Rejected \[secret\]$") as caught:
        await call_function(raise_error)
    assert caught.value.__context__ is None
    assert await call_function(lambda draft: "Remove canary-value") == "Remove canary-value"
