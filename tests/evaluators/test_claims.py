"""The evidence that the `claims` evaluator accepts."""

import json

import pytest

from tests.loops import loop, run_to_end

SOURCE = (
    "Dogs are not allowed. The caf\u00e9\u2019s terrace is **closed** on Mondays. No cats are admitted.\n"
    "Parking is\nnever\nfree. The dose is 2.5 mg. He said wait... then left.\n\n"
    "1. Bring a towel\n2. Bring a hat\n3. Bring water\n\nprice: 5\nsize: 2\nstock: 3\n\n下雨了。很冷。请带伞。"
)


async def evaluate_claims(client, model, answers, **options):
    """Runs one round in which the checker gives each claim of `answers` its (verdict, evidence)."""

    def reply(request):
        if "<claim>" not in request.prompt:
            return json.dumps({"claims": [{"claim": claim} for claim in answers]})
        verdict, evidence = answers[request.prompt.partition("<claim>\n")[2].partition("\n</claim>")[0]]
        return json.dumps({"verdict": verdict, "evidence": evidence})

    model.scripts = {"writer": ["The house rules."], "checker": reply}
    claims = {"type": "claims", "model": "openai:checker", "sources": [SOURCE], **options}
    result = await run_to_end(client, loop(claims, stop={"max_rounds": 1}))
    return result, result.rounds[0].evaluations[0]


async def test_evidence_is_whole_words_and_omits_no_part_of_a_sentence(client, model):
    expected = {
        "Dogs are ... allowed": "",
        "Dogs are […] allowed.": "",
        "Dogs are\nallowed": "",
        "Dogs are…": "",
        "... cats are admitted.": "",
        "Parking is ... free.": "",
        "ogs are not allow": "",
        "5 mg": "",
        "The café's terrace is closed": "The café\u2019s terrace is **closed",
        "Parking is never\nfree.": "Parking is\nnever\nfree.",
        "Dogs are not allowed ... No cats are admitted": "Dogs are not allowed … No cats are admitted",
        "Dogs are not allowed. The dose is 2.5 mg.": "Dogs are not allowed. … The dose is 2.5 mg.",
        "He said wait… then left.": "He said wait... then left.",
        "Bring a towel\nBring water": "Bring a towel … Bring water",
        "price: 5\nstock: 3": "price: 5 … stock: 3",
        "下雨了。请带伞。": "下雨了。 … 请带伞。",
    }
    answers = {f"Claim {index}": ("SUPPORTED", cited) for index, cited in enumerate(expected)}
    _, evaluation = await evaluate_claims(client, model, answers)

    assert dict(zip(expected, (result.evidence for result in evaluation.criteria), strict=True)) == expected
    assert [result.passed for result in evaluation.criteria] == [bool(evidence) for evidence in expected.values()]


@pytest.mark.parametrize("cited", ["The café's terrace is closed on Mondays.", "It shuts on Mondays.", ""])
async def test_a_contradiction_fails_at_any_threshold_even_if_its_evidence_is_not_found(client, model, cited):
    answers = {"No dogs.": ("SUPPORTED", "Dogs are not allowed."), "Open daily.": ("CONTRADICTED", cited)}
    result, evaluation = await evaluate_claims(client, model, answers, threshold=0.1)

    assert not result.passed
    assert evaluation.criteria[1].answer == "CONTRADICTED"
    assert ("The source says" in evaluation.findings[0].message) == ("terrace" in cited)
