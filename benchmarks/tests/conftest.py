"""The token benchmark runs drafts in the sandbox."""

from tests.conftest import bubblewrap

__all__ = ["bubblewrap"]
