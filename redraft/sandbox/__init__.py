"""Runs a shell command on untrusted files, with no network, no keys and no way to change the machine."""

from redraft.sandbox.limits import Limits
from redraft.sandbox.runner import Outcome, check_available, run_in_sandbox

__all__ = ["Limits", "Outcome", "check_available", "run_in_sandbox"]
