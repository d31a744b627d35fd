"""One run for each feature, whose history is recorded. Each checks that it did what its name says."""

import json
import sys
import tempfile
from pathlib import Path
from threading import Event

from redraft.testing import Fail, Say, ToolCall, verdict
from tests.loops import contains, judge, loop, run_to_end, wait_for_review, wait_for_status

TOOL_SERVER = [sys.executable, str(Path(__file__).parents[1] / "tools" / "server.py")]
GREP = "grep -q yes draft.txt"
LONG = "\n\n".join(f"Paragraph {number} says something at length. " * 5 + f"End {number}." for number in range(25))
GRANTS = {"mcp": {"web": {"command": TOOL_SERVER, "tools": ["search"]}}, "allow": {"commands": [GREP]}}
FUNCTIONS = {"is_short": lambda draft: len(draft) < 20, "brief": lambda: "Facts", "tell": lambda: None}
FUNCTIONS["count"] = lambda context: context.round


async def every_tier(client, model, id):
    model.scripts = {"writer": ["no", "a no", "a yes", "a yes, warmly"], "judge": [verdict(False), verdict(True)]}
    checks = contains("a"), {"type": "command", "run": GREP}, {"type": "python", "name": "is_short"}, judge()
    assert (await run_to_end(client, loop(*checks), id=id)).best_round == 4


async def panel_and_claims(client, model, id):
    claim = "Ice floats"
    found = [{"claims": [{"claim": claim, "quote": claim}]}, {"verdict": "SUPPORTED", "evidence": claim}]
    model.scripts = {"writer": [claim], "judge": ["Unreadable", verdict(9)], "checker": list(map(json.dumps, found))}
    panel = {"type": "panel", "scale": "1-10", "judges": [{"name": name, "model": "openai:judge"} for name in "ab"]}
    claims = {"type": "claims", "model": "openai:checker", "sources": [claim]}
    assert (await run_to_end(client, loop(panel, claims), id=id)).passed


async def tools_and_hooks(client, model, id):
    search = Say(tool_calls=[ToolCall(id="call", name="search", arguments='{"query": "water"}')])
    model.scripts = {"writer": [search, "A letter", "A subject line"]}
    hooks = {"initialize": {"function": "brief"}, "finalize": {"prompt": "Give a subject line for {draft}"}}
    assert (await run_to_end(client, loop(generator={"tools": ["web"]}, **hooks), id=id)).finalized == "A subject line"


async def patch(client, model, id):
    model.scripts = {"writer": ["<edit><old>End 7.</old><new>End yes.</new></edit>"]}
    result = await run_to_end(client, loop(contains("yes"), draft=LONG, strategy={"revise": "patch"}), id=id)
    assert result.text == LONG.replace("End 7.", "End yes.")


async def candidates_and_escalation(client, model, id):
    model.scripts = {"writer": ["a", "b"], "strong": ["a b"]}
    strategy = {"candidates": 2, "escalate_to": "openai:strong", "escalate_after": 1, "memory": "conversation"}
    assert (await run_to_end(client, loop(contains("a", "b"), strategy=strategy), id=id)).passed


async def cut_stream(client, model, id):
    long_reply = Say("We love synergy " + "and more " * 20, chunks=10, chunk_delay=0.1, hold=Event(), hold_after=9)
    model.scripts = {"writer": [long_reply, "Plain words"]}
    result = await run_to_end(client, loop({"type": "length", "max_words": 5}), id=id)
    assert [round_.broken_off for round_ in result.rounds] == ["rule", None]


async def faults_then_attach(client, model, id):
    broken = Say("Dear", breaks="drop")
    model.scripts = {"writer": [Fail(500), broken, broken, "", Say("Dear", finish="length"), "no", Fail(401), "yes"]}
    assert (await run_to_end(client, loop(contains("yes")), id=id)).stop_reason == "error"
    assert (await (await client.attach(id)).result()).passed


async def budget(client, model, id):
    model.scripts = {"writer": [Say("no", output_tokens=900)]}
    assert (await run_to_end(client, loop(contains("yes"), stop={"max_tokens": 1000}), id=id)).stop_reason == "budget"


async def timeout(client, model, id):
    model.scripts = {"writer": [Say(hold=Event())]}
    assert (await run_to_end(client, loop(stop={"timeout": 1}), id=id)).stop_reason == "timeout"


async def temporal_cancel(client, model, id):
    model.scripts = {"writer": ["no", Say(hold=Event())]}
    run = await client.start(loop(contains("yes")), id=id)
    await wait_for_status(run, lambda status: status.round == 1)
    await client.temporal.get_workflow_handle(id).cancel()
    assert (await run.result()).stop_reason == "cancelled"


async def steering_then_fork(client, model, id):
    model.scripts = {"writer": ["one", "two", "three", "four"]}
    run = await client.start(loop(contains("yes"), review={"when": "every_round"}), id=id)
    await wait_for_review(run, 1)
    await client.temporal.get_workflow_handle(id).signal("aprove")
    await run.pause()
    await run.extend(rounds=1)
    await run.feedback("Mention the price")
    await run.resume()
    await wait_for_review(run, 2)
    await run.edit("yes")
    await wait_for_review(run, 3)
    await run.approve()
    assert (await run.result()).text == "yes"
    fork = await client.fork(id, note="Be brief", new_id=f"{id}-fork")
    await wait_for_review(fork, 2)
    await fork.reject("No")
    assert (await fork.result()).stop_reason == "rejected"


async def sections_then_fork(client, model, id):
    model.scripts = {
        "writer": lambda request: request.prompt.partition("<section>\n")[2][:4].upper() or "{}",
        "judge": verdict(True),
    }
    evaluators = {"type": "preserves", "input": "text"}, judge()
    fields = {"inputs": {"text": "One.\n\nTwo.\n"}, "sections": {"input": "text", "max_words": 1}}
    run = await client.start(loop(*evaluators, **fields, review={"when": "before_finish"}), id=id)
    await wait_for_review(run, 1)
    await run.edit("Un.\n\nTWO.\n")
    await wait_for_review(run, 2)
    await run.approve()
    changes = {"inputs": {"text": "One.\n\nSix.\n"}, "review": {"when": "never"}}
    assert (await (await client.fork(id, changes=changes, new_id=f"{id}-fork")).result()).text == "Un.\n\nSIX.\n"


async def typed_output_from_a_function(client, model, id):
    spec = loop(generator={"function": "count"}, output={"schema": {"minimum": 2}}, stop={"max_tokens": 1000})
    assert (await run_to_end(client, spec, id=id)).output == 2


async def evaluation_of_a_text(client, model, id):
    model.scripts = {"judge": verdict(True)}
    assert not (await client.evaluate(loop(contains("yes"), judge()), "no", id=id)).passed


async def review_timeout(client, model, id):
    model.scripts = {"writer": ["Hello"]}
    review = {"when": "before_finish", "timeout": 1, "notify": "tell"}
    assert (await run_to_end(client, loop(review=review), id=id)).stop_reason == "timeout"


async def continue_as_new(client, model, id):
    model.scripts = {"writer": lambda request: f"Draft {request.number}"}
    await run_to_end(client, loop(contains("yes"), stop={"max_rounds": 16}), id=id)
    assert (await client.get(id).transcript()).state.previous_execution


async def batch(client, model, id):
    model.scripts = {"writer": lambda request: "yes" if request.number % 2 else "no"}
    with tempfile.TemporaryDirectory() as directory:
        (rows := Path(directory, "rows.csv")).write_text("item\nkettle\nlamp\n")
        declared = loop(
            contains("yes"), task="Describe {item}.", inputs={"item": "it"}, review={"when": "before_finish"}
        )
        started = await client.batch(declared, rows, id=id, max_tokens=10_000, concurrency=2)
        await model.wait_for_calls("writer", 3)
        for _, row in started.rows():
            await wait_for_review(client.get(row.id))
            await client.get(row.id).approve()
        assert (await started.result()).ending == "finished"


async def parked_for_review(client, model, id):
    model.scripts = {"writer": ["Hello"], "judge": [verdict(True)]}
    await wait_for_review(await client.start(loop(judge(), review={"when": "before_finish", "timeout": "30d"}), id=id))


async def parked_in_mid_call(client, model, id):
    model.scripts = {"writer": ["no", Say(hold=Event())]}
    run = await client.start(loop(contains("yes")), id=id)
    await wait_for_status(run, lambda status: status.round == 1)
    await run.feedback("Mention the price")


ALL = [
    every_tier, panel_and_claims, tools_and_hooks, patch, candidates_and_escalation, cut_stream, faults_then_attach,
    budget, timeout, temporal_cancel, steering_then_fork, review_timeout, continue_as_new, batch, parked_for_review,
    parked_in_mid_call, sections_then_fork, typed_output_from_a_function, evaluation_of_a_text,
]  # fmt: skip
