"""The `preserves` and `glossary` rules."""

import pytest

from redraft import InputError, Loop
from redraft.validation import validate

SOURCE = """# Billing

Pay 1,234.50 by day 15 with `pay --now`, {name}. See [the terms](https://example.com/terms) and [help][faq].

```sh
pay --all
```

| Plan | Price |
|---|---|
| Basic | Free |

<b>Thanks</b> for reading the whole of this rather long paragraph.

[faq]: /faq
"""


def check(options, source, draft):
    loop = Loop(task="Translate.", inputs={"source": source}, evaluators=[{"input": "source", **options}])
    return loop.with_inputs().evaluators[0].check(draft)


def list_messages(options, source, draft):
    return [finding.message for finding in check(options, source, draft).findings]


@pytest.mark.parametrize(
    "amount", ["1,234.50", "1 234,50", "1\u202f234,50", "1.234,50", "1234.50", "\uff11\uff12\uff13\uff14.50"]
)
def test_a_translation_with_local_number_formats_passes(amount):
    draft = SOURCE.replace("1,234.50", amount).replace("Pay", "Payez").replace("[help]", "[aide]")
    assert check({"type": "preserves"}, SOURCE, draft).score == 1


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("pay --all", "payer --tout", 'Restore the code block after "'),
        ("`pay --now`", "`payer`", "Restore the code `pay --now`"),
        ("/terms", "/conditions", "Restore the link […](https://example.com/terms)"),
        ("[faq].", "[foire].", "Restore the link […][FAQ]"),
        ("[faq]: /faq", "", "Restore the line [faq]: /faq"),
        ("day 15", "day 1.5", "Restore the number 15"),
        ("day 15", "day -15", "Restore the number 15"),
        ("1,234.50", "123,450", "Restore the number 1,234.50"),
        ("{name}", "{nom}", "Restore the placeholder {name}"),
        ("# Billing", "## Billing", 'Restore the heading "# Billing"'),
        ("| Basic | Free |", "| Basic |", "Restore a table of 2 rows and 4 filled cells"),
        ("</b>", "", "Restore the tag </b>"),
        ("Thanks", "%%C7%%", "Remove the marker %%C7%%"),
        ("[faq]: ", "Voilà.\n\n[faq]: ", "Write as many paragraphs"),
        ("pay --all\n```", "pay --all\n```\n\n```sh\npay --all\n```", "Remove the code block"),
    ],
)
def test_each_loss_is_a_finding_that_names_it(old, new, expected):
    messages = list_messages({"type": "preserves"}, SOURCE, SOURCE.replace(old, new))
    assert any(message.startswith(expected) for message in messages), messages
    assert not any("pay --all" in message for message in messages)


def test_keep_limits_what_is_compared_but_a_repeated_paragraph_always_fails():
    options, paragraph = {"type": "preserves", "keep": "numbers"}, "It costs 5 euros, and that is all there is to say."
    assert list_messages(options, f"# Price\n\n{paragraph}", "Cinq (5) euros, en 1 fois.") == []
    assert list_messages(options, paragraph, f"{paragraph}\n\n{paragraph}") == [
        "A paragraph is repeated. Write it once."
    ]


def test_swapped_code_blocks_fail():
    first, second = "```\na\n```\n\n", "```\nb\n```\n\n"
    assert check({"type": "preserves"}, first + second, second + first).score < 1


GLOSSARY = {"type": "glossary", "terms": {"invoice": "facture", "credit note": "avoir", "note": ["remarque", "note"]}}


@pytest.mark.parametrize(
    ("source", "draft", "passes"),
    [
        ("Send the invoices.", "Envoyez les **Factures**.", True),
        ("Send the invoice.", "Envoyez le compte.", False),
        ("Send the invoice.", "Envoyez la manufacture.", False),
        ("An invoice is an invoice.", "Une facture est une invoice.", False),
        ("Run `invoice` at https://example.com/invoice.", "Lancez `invoice`.", True),
        ("A credit note.", "Un avoir.", True),
        ("A note.", "Une note.", True),
        ("One invoice.\n\nAnother invoice.", "Une facture.\n\nUn autre compte.", False),
    ],
)
def test_a_term_in_the_source_needs_its_equivalent_in_the_draft(source, draft, passes):
    assert (check(GLOSSARY, source, draft).score == 1) is passes


def test_the_writer_is_told_only_the_terms_that_the_source_uses():
    loop = Loop(task="Translate.", inputs={"source": "An invoice."}, evaluators=[GLOSSARY | {"input": "source"}])
    assert loop.with_inputs().evaluators[0].get_requirements() == ['Render "invoice" as "facture".']


def test_a_rule_that_names_an_unknown_input_is_refused():
    with pytest.raises(InputError, match=r"'sorce'.*no such input.*source"):
        validate(
            Loop, {"task": "T", "inputs": {"source": "a"}, "evaluators": [{"type": "preserves", "input": "sorce"}]}
        )


@pytest.mark.parametrize(
    ("source", "draft"),
    [
        ("Due 2024-03-05.", "2024年3月5日。"),
        ("Due 03/05/2024 at 10:00.", "Am 05.03.2024 um 10 Uhr."),
        ("It is -5 outside.", "外は-5度。"),
        ("Ports 80, 443.", "Ports 80,443."),
        ("See https://a.example/x", "详见https://a.example/x了解"),
        ("\ufeff# Title", "# Titre"),
        ("!!! note\n\n    Mind the gap.", "!!! note\n\n    Attention au vide."),
    ],
)
def test_local_conventions_are_no_loss(source, draft):
    assert list_messages({"type": "preserves"}, source, draft) == []


@pytest.mark.parametrize(
    ("source", "draft"),
    [
        ("---\ntitle: Hi\n---\n\nBody.", "Corps."),
        ("- a\n  - b", "- a\n- b"),
        ("- a\n- b", "a\n\nb"),
        ("5. a", "1. a"),
        ("- [x] done", "- [ ] fait"),
        ("<!-- keep -->\n\nText.", "Texte."),
        ("[a](/1)\n\n[b](/2)", "[a](/2)\n\n[b](/1)"),
        ("Basic is 5.\n\nPro is 9.", "Basic : 9.\n\nPro : 5."),
        ("A long sentence. " * 60, "Un."),
        ("Version 3.1.0.", "Version 3.0.1."),
        ("!!! note\n\n    Mind the gap.", "!!! note\n\nAttention au vide."),
    ],
)
def test_a_loss_of_structure_fails(source, draft):
    assert list_messages({"type": "preserves"}, source, draft)


@pytest.mark.parametrize(
    "text", ["Hello {note}.", "<note>A</note>", "[the bill][invoice]", "---\nnote: A\n---\n", "Two notees."]
)
def test_a_term_in_markup_is_not_translated(text):
    assert list_messages({"type": "glossary", "terms": {"note": "remarque", "invoice": "facture"}}, text, text) == []
