"""Diffs, highlights and the grid."""

from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from redraft import Evaluation, Finding, Round, labels
from redraft.records.evaluation import CriterionResult, Tier
from redraft.records.message import Kind, Outcome
from redraft.records.result import Phase, StopReason
from redraft.records.round import Move
from redraft.web.forms import normalize_newlines, restore_newlines
from redraft.web.views import diff, highlights
from redraft.web.views.chart import build_score_chart
from redraft.web.views.grid import MAX_ROWS, build_criteria_grid
from tests.loops import judge, loop

prose = st.text("ab .!\n\r\t日é", max_size=80)


def list_changes(old, new):
    return [span for span in diff.diff_drafts(old, new) if span.kind in ("removed", "added")]


@given(prose, prose)
def test_a_diff_holds_both_drafts_whole(old, new):
    chunks = list(diff.iter_diff_chunks(old, new))

    assert ("".join(item.old for item in chunks), "".join(item.new for item in chunks)) == (old, new)


def test_a_diff_is_by_word_or_by_character_where_a_script_has_no_spaces():
    assert list_changes("The quick fox ran.", "The quiet fox ran.") == [("removed", "quick"), ("added", "quiet")]
    assert list_changes("今日は雨です。", "今日は雪です。") == [("removed", "雨"), ("added", "雪")]


def test_one_word_is_found_in_a_megabyte_and_the_rest_is_folded():
    old = "".join(f"Sentence number {n} says a little about the subject that is at hand here. " for n in range(14_000))
    new = old.replace("7000 says", "7000 tells")

    assert list_changes(old, new) == [("removed", "says"), ("added", "tells")]
    assert sum(len(span.text) for span in diff.diff_drafts(old, new)) < 2000


def test_a_long_list_of_changes_says_where_it_stops():
    old = "the same old words " * 50_000
    spans = diff.diff_drafts(old, old.replace("old", "new"))

    assert spans[-1] == ("gap", "Later changes are not shown")
    assert {span.text for span in spans if span.kind == "added"} == {"new"}


def test_overlapping_quotes_are_marked_and_an_invented_one_is_not():
    text = "one two three four"
    findings = [Finding(message=quote, quote=quote) for quote in ("five", "two three", "ONE two", "")]
    segments = highlights.split_at_annotations(text, highlights.locate_findings(text, findings))

    assert [(item.text, [annotation.number for annotation in item.covering]) for item in segments] == [
        ("one ", [1]), ("two", [1, 2]), (" three", [2]), (" four", []),
    ]  # fmt: skip


@given(prose)
def test_an_untouched_text_comes_back_from_a_text_box_with_its_line_ends(text):
    numbered = "".join(f"{n}{line}" for n, line in enumerate(text.splitlines(keepends=True)))

    assert (
        restore_newlines(numbered, normalize_newlines(normalize_newlines(numbered).replace("\n", "\r\n"))) == numbered
    )


def test_a_truncated_grid_keeps_what_failed():
    criteria = [CriterionResult(name=f"test {n}", passed=n != 150, score=1) for n in range(200)]
    evaluation = Evaluation(name="judge", type="judge", tier=Tier.JUDGES, status="failed", criteria=criteria)
    grid = build_criteria_grid(loop(judge()), [Round(number=1, move="first", evaluations=[evaluation])])

    assert (grid.rows[-1].name, grid.hidden_row_count) == ("test 150", 200 - MAX_ROWS)


def test_the_chart_joins_only_scores_that_compare():
    tiers = [Tier.RULES, Tier.JUDGES, Tier.JUDGES]
    chart = build_score_chart([Round(number=n, move="repair", tier=tier, score=0.5) for n, tier in enumerate(tiers, 1)])

    assert [(a.round.number, b.round.number) for a, b in chart.lines] == [(2, 3)]


def test_every_stored_value_has_a_label():
    assert labels.RUN_STATES.keys() == set(get_args(Phase))
    assert labels.STOP_REASONS.keys() == set(get_args(StopReason))
    assert labels.MOVES.keys() == set(get_args(Move))
    assert labels.MESSAGE_KINDS.keys() == set(get_args(Kind))
    assert labels.MESSAGE_OUTCOMES.keys() == set(get_args(Outcome))
