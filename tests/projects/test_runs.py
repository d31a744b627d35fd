"""Project loops from start to end, on a real server, with real commands and a scripted model."""

import json
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

import redraft
from redraft.cli.app import app
from redraft.documents.patches import format_patch
from redraft.testing import Say, verdict
from tests.loops import judge, run_to_end, wait_for_review
from tests.processes import Process
from tests.projects.helpers import (
    CART,
    FIX_CART,
    FIX_TAX,
    FIXED,
    PYTEST,
    RULES,
    SHOP,
    TESTS,
    build_loop,
    format_edit,
    read_tree,
    run_git,
    write_tree,
)
from tests.web.helpers import BEARER, create_http_client


async def test_two_files_are_fixed_against_the_project_s_tests(embedded, model, shop):
    model.scripts = {"writer": [f"The sign was wrong.\n{FIX_CART}", FIX_TAX]}
    run = await embedded.start(build_loop(shop, PYTEST))
    result, (first, second) = await run.result(), (request.prompt for request in model.requests)

    assert ([round_.score for round_ in result.rounds], result.passed, result.files) == ([0.5, 1], True, FIXED)
    assert all(text in first for text in (CART, TESTS, "test_total fails", "test_tax fails"))
    assert ("total += price" in second, "test_tax fails" in second, "test_total fails" in second) == (True, True, False)
    assert read_tree(shop) == SHOP
    assert (await run.diff(1)).files.keys() == {"shop/cart.py"}
    assert (await run.apply()).written == list(FIXED)
    assert read_tree(shop) == SHOP | FIXED


async def test_the_example_passes(embedded, model):
    edits = format_edit("shop/cart.py", "price + quantity", "price * quantity")
    model.scripts = {"writer": edits + format_edit("shop/tax.py", "return cents", "return cents + cents")}
    loop = redraft.Loop.load(
        Path(__file__).parents[2] / "examples/project/loop.yaml", generator={"model": "openai:writer"}
    )

    assert (await run_to_end(embedded, loop)).passed


async def test_only_the_rejected_changes_are_requested_again(client, model, shop):
    missed, forbidden = format_edit("shop/tax.py", "amount minus", "a"), format_edit("tests/test_shop.py", "3", "4")
    model.scripts = {"writer": [FIX_CART + missed + forbidden, FIX_TAX]}
    result = await run_to_end(client, build_loop(shop, *RULES))
    retry = model.requests[1].prompt

    assert (len(result.rounds), result.files) == (1, FIXED)
    assert ("amount minus" in retry, "read-only." in retry, "total -= price" in retry) == (True, True, False)


async def test_an_insertion_that_a_retry_repeats_is_applied_once(client, model, shop):
    insertion = format_edit("shop/tax.py", "RATE = 20", "RATE = 20\nLIMIT = 1")
    model.scripts = {"writer": [insertion + format_edit("shop/cart.py", "absent", "a"), insertion + FIX_CART]}
    result = await run_to_end(client, build_loop(shop))

    assert (result.files["shop/tax.py"].count("LIMIT"), len(result.files), result.remarks) == (1, 2, "")


async def test_a_change_that_is_never_corrected_is_reported(client, model, shop):
    model.scripts = {"writer": [FIX_CART + format_edit("shop/tax.py", "absent", "a"), "Done."]}

    assert "Not applied to shop/tax.py" in (await run_to_end(client, build_loop(shop))).remarks


@pytest.mark.parametrize(("reply", "reason"), [("Looks fine.", "error"), ("I can't help with that.", "refused")])
async def test_a_model_that_changes_nothing_gives_no_draft(client, model, shop, reply, reason):
    model.scripts = {"writer": reply}
    result = await run_to_end(client, build_loop(shop))

    assert (result.stop_reason, result.text) == (reason, None)


async def test_rules_see_files_judges_see_the_patch_and_functions_see_both(serving, model, shop):
    def has_both(draft, context: redraft.Context):
        return context.files == SHOP | FIXED and draft == format_patch(SHOP, FIXED)

    model.scripts = {"writer": [FIX_CART, FIX_TAX], "judge": verdict("YES")}
    async with serving(functions=[has_both]) as client:
        result = await run_to_end(client, build_loop(shop, *RULES, {"type": "python", "name": "has_both"}, judge()))

    assert result.passed
    assert result.rounds[0].findings[0].message.startswith("shop/tax.py:5: ")
    assert result.text.strip() in model.requests[-1].prompt


async def test_a_generator_function_gets_the_current_files(serving, shop):
    def fix_next_file(context):
        path = next(path for path, text in FIXED.items() if context.files[path] != text)
        return f'<file path="{path}">\n{FIXED[path]}</file>'

    async with serving(functions=[fix_next_file]) as client:
        result = await run_to_end(
            client, build_loop(shop, *RULES, generator={"function": "fix_next_file", "model": None})
        )

    assert (len(result.rounds), result.files) == (2, FIXED)


async def test_a_note_an_edit_and_an_approval(client, model, shop):
    model.scripts = {"writer": [FIX_CART + FIX_TAX, format_edit("shop/tax.py", "RATE = 20", "RATE = 21")]}
    run = await client.start(build_loop(shop, *RULES, review={"when": "before_finish"}))
    await wait_for_review(run, 1)
    await run.edit((await run.draft(1)).replace("+= price", "+= price  # Mine."))
    await wait_for_review(run, 2)
    await run.feedback("The rate is 21.")
    await wait_for_review(run, 3)
    await run.approve()
    files = (await run.result()).files

    assert "The rate is 21." in model.requests[1].prompt
    assert ("# Mine." in files["shop/cart.py"], "RATE = 21" in files["shop/tax.py"]) == (True, True)


async def test_a_person_s_patch_outside_edit_never_passes_and_cannot_be_applied(client, model, shop):
    model.scripts = {"writer": FIX_CART}
    run = await client.start(build_loop(shop, review={"when": "every_round"}))
    await wait_for_review(run, 1)
    await run.edit(format_patch(SHOP, {"tests/test_shop.py": "# Mine.\n"}))
    edited = (await wait_for_review(run, 2)).rounds[1]
    await run.resume()
    await wait_for_review(run, 3)

    assert (edited.passed, edited.findings[0].message) == (False, "tests/test_shop.py is read-only.")
    assert "# Mine." in model.requests[1].prompt
    with pytest.raises(redraft.InputError, match="read-only"):
        await run.apply(2)


async def test_a_budget_gives_the_best_patch_and_forks_continue_from_it(client, model, shop):
    model.scripts = {"writer": [Say(FIX_CART, input_tokens=9990, output_tokens=10), FIX_TAX]}
    stopped = await run_to_end(client, build_loop(shop, *RULES, stop={"max_tokens": 10_000}))
    assert (stopped.stop_reason, list(stopped.files)) == ("budget", ["shop/cart.py"])

    write_tree(shop, {"shop/cart.py": f"import os\n{CART}"})
    changes = {"stop": {"max_tokens": None}}
    fork = await client.fork(stopped.id, changes=changes)
    assert (await fork.result()).files == FIXED
    with pytest.raises(redraft.InputError, match=r"changed since the run started: shop/cart\.py"):
        await fork.apply()

    rebased = await client.fork(stopped.id, changes=changes | {"project": {}})
    await rebased.result()
    await rebased.apply()
    assert read_tree(shop) == SHOP | FIXED | {"shop/cart.py": f"import os\n{FIXED['shop/cart.py']}"}


async def test_a_killed_worker_s_run_resumes_on_its_snapshot(server, model, shop):
    model.scripts = {"writer": [FIX_CART, Say(FIX_TAX, hold=threading.Event()), FIX_TAX]}
    (file := shop.parent / "loop.json").write_text(build_loop(shop, PYTEST).to_json())
    with Process.command("run", str(file), "--id", run_id := f"killed-{shop.parent.name}") as owner:
        await model.wait_for_calls("writer", 2)
        owner.kill()
    write_tree(shop, {"tests/test_shop.py": "raise RuntimeError"})
    async with redraft.connect() as client:
        result = await (await client.attach(run_id)).result()

    assert (result.passed, result.files, len(model.requests)) == (True, FIXED, 3)


async def test_each_row_of_a_batch_has_its_own_patch(embedded, model, shop):
    model.scripts = {"writer": lambda request: FIX_CART if "Fix cart" in request.prompt else FIX_TAX}
    rows, out = write_tree(shop.parent, {"rows.csv": "part\ncart\ntax\n"}) / "rows.csv", shop.parent / "out.jsonl"
    await (await embedded.batch(build_loop(shop, task="Fix {part}."), rows, out=out)).result()
    results = [json.loads(line) for line in out.read_text().splitlines()]

    for row, (path, text) in zip(results, FIXED.items(), strict=True):
        assert format_patch(SHOP, {path: text}) in row.values()
        assert (await embedded.get(row["run_id"]).apply()).written == [path]


async def test_a_shared_worker_copies_only_a_declared_project(serving, model, shop):
    model.scripts = {"writer": FIX_CART}
    loop = build_loop(shop, {"type": "command", "run": "grep -q += shop/cart.py"})
    async with serving(allow={"commands": ["*"]}) as client:
        assert "has no workspace" in (await run_to_end(client, loop)).error
    assert model.requests == []
    async with serving(allow={"commands": ["*"]}, workspaces={"store": {"path": shop}}) as client:
        assert (await run_to_end(client, loop)).passed


async def test_the_api_reads_only_declared_workspaces(client, model, shop, monkeypatch):
    model.scripts = {"writer": FIX_CART + FIX_TAX}
    write_tree(shop.parent, {"redraft.toml": '[workspaces.store]\npath = "store"', "store/.env": "secret"})
    monkeypatch.setenv("REDRAFT_CONFIG", str(shop.parent / "redraft.toml"))
    async with create_http_client(client, headers=BEARER) as api:

        async def post_loop(path, **project):
            return await api.post("/api/runs", json={"loop": json.loads(build_loop(path, project=project).to_json())})

        assert "cannot name the directory" in (await post_loop(shop.parent)).text
        assert "cannot name the directory" in (await post_loop(shop.parent, files=SHOP)).text
        assert "matches no file" in (await post_loop("store", read=[".env"])).text
        path = f"/api/runs/{(await post_loop('store')).json()['id']}"
        assert (await api.get(f"{path}/result", params={"wait": 60})).json()["files"] == FIXED
        fork = await api.post(f"{path}/fork", json={"changes": {"project": {"path": str(shop.parent)}}})
        assert "cannot change `project`" in fork.text


def test_diff_and_apply_on_the_command_line(server, model, shop):
    def invoke(*arguments, status=0):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    model.scripts = {"writer": [FIX_CART, FIX_TAX]}
    write_tree(shop, {"shop/tax.py": SHOP["shop/tax.py"].replace("\n", "\r\n")})
    run_git(shop.parent, "init", "-q")
    run_id = redraft.refine(build_loop(shop, *RULES)).id

    assert "Round 1 did not pass" in invoke("apply", run_id, "--round", "1", status=1).stderr
    assert json.loads(invoke("apply", run_id, "--json").stdout)["written"] == ["shop/tax.py"]
    assert "already applied" in invoke("apply", run_id).stderr
    assert read_tree(shop)["shop/tax.py"] == FIXED["shop/tax.py"].replace("\n", "\r\n")
    # In a subdirectory of a repository, git silently skips a path that does not start at the repository's root.
    run_git(shop, "apply", "--reverse", stdin=invoke("diff", run_id).stdout_bytes)
    assert read_tree(shop) == SHOP | {"shop/tax.py": SHOP["shop/tax.py"].replace("\n", "\r\n")}
    assert "no draft in round 9" in invoke("diff", run_id, "--round", "9", status=2).stderr
