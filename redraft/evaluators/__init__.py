"""Not replayed: the built-in evaluators, one file each, and the names that an evaluator plugin imports."""

lazy from redraft.evaluators.context import EvaluationContext
lazy from redraft.records.evaluation import Tier
lazy from redraft.spec.evaluator import CallEstimate, Evaluator, Rule
lazy from redraft.strategies.model_client import Prompt, gather_calls

__all__ = ["CallEstimate", "EvaluationContext", "Evaluator", "Prompt", "Rule", "Tier", "gather_calls"]
