"""The cost of a call, by the list prices that come with `genai-prices`. Nothing is fetched."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .meaning import Meaning
from .registry import PROVIDERS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


def cost(meaning: Meaning, url: str) -> float | None:
    """What the call costs today, or `None` if its usage or its model's price is unknown."""
    if (usage := meaning.usage) is None or not meaning.model:
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        seller, model = _listing(meaning, url.partition("?")[0])
        dollars = float(model.calc_price(counts, seller).total_price)
    except (LookupError, ValueError):  # Not listed, or counts that contradict each other.
        return None
    # The list also holds models for which it has no price by the token.
    is_unpriced = not dollars and usage.total_tokens and not meaning.model.endswith(":free")
    return None if is_unpriced else dollars


def _listing(meaning: Meaning, url: str) -> tuple[Provider, ModelInfo]:
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    try:
        seller = prices.find_provider(None, None, url)
    except LookupError:
        # A gateway: go by the name, which it may write as `openai/gpt-4o`.
        for provider in PROVIDERS:
            if provider.name == meaning.provider and provider.priced_as:
                return prices.find_provider_model(meaning.model, None, provider.priced_as, None)
        return prices.find_provider_model(meaning.model.rpartition("/")[2], None, None, None)
    return prices.find_provider_model(meaning.model, seller, None, None)
