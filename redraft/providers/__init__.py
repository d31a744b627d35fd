"""Model API calls, over every supported wire protocol."""

from redraft.providers.errors import ProviderError
from redraft.providers.models import Models, get_default_model

__all__ = ["Models", "ProviderError", "get_default_model"]
