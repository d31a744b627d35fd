"""Templates, and the Content Security Policy that allows only their inline style sheet and script."""

import base64
import hashlib
from collections import Counter
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from redraft import labels
from redraft.history.transcript import Transcript
from redraft.records.usage import Usage
from redraft.text import format_count
from redraft.web.views.run import RunView
lazy from redraft.analysis.tables import Findings

_STYLE, _SCRIPT = ((files("redraft.web") / "assets" / name).read_text("utf-8") for name in ("page.css", "page.js"))


def _format_csp_hash(asset: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"


REPORT_POLICY = f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_format_csp_hash(_STYLE)}"
PAGE_POLICY = (
    f"{REPORT_POLICY}; script-src {_format_csp_hash(_SCRIPT)}; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
)


def build_url(path: str, **query: object) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}".removesuffix("?")


def _format_percent(score: float | None) -> str:
    """Only a score of 1 is shown as 100%."""
    return "" if score is None else f"{min(round(score * 100), 100 if score >= 1 - 1e-9 else 99)}%"


def _format_cost(usage: Usage) -> str:
    """Empty if the cost is zero or unknown."""
    if not usage.cost_usd:
        return ""
    if usage.cost_usd < 0.0001:
        return "under $0.0001"
    return f"{'about ' * usage.estimated}${usage.cost_usd:,.{2 if usage.cost_usd >= 0.1 else 4}f}"


def _format_tokens(usage: Usage) -> str:
    return f"{'about ' * usage.estimated}{usage.total_tokens:,}"


_templates = Environment(
    loader=PackageLoader("redraft.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(style=Markup(_STYLE), script=Markup(_SCRIPT), labels=labels, build_url=build_url)
_templates.filters.update(plural=format_count, percent=_format_percent, cost=_format_cost, tokens=_format_tokens)


def render_page(template: str, **context: object) -> str:
    return _templates.get_template(template).render(context)


def render_report(transcript: Transcript) -> str:
    """A run's page as one file, with every round and no actions."""
    return render_page("report.html", run=RunView(transcript), report_policy=REPORT_POLICY)


def render_findings_page(findings: Findings, scores: list[tuple[float, bool]]) -> str:
    """A calibration or a comparison as one file. `scores` are the drafts' scores with their labels."""
    score_counts = Counter((round(score * 20) / 20, label) for score, label in scores)
    return render_page("findings.html", findings=findings, score_counts=score_counts, report_policy=REPORT_POLICY)
