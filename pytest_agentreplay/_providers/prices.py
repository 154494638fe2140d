"""The cost of a call, by the list prices that come with `genai-prices`. Nothing is fetched."""

from __future__ import annotations

from .meaning import Meaning
from .registry import PROVIDERS

_SELLERS = {provider.name: provider.priced_as for provider in PROVIDERS if provider.priced_as}


def cost(meaning: Meaning, url: str) -> float | None:
    """What the call costs today, or `None` if its usage or its model's price is unknown."""
    if (usage := meaning.usage) is None or not meaning.model:
        return None
    import genai_prices.data_snapshot

    prices = genai_prices.data_snapshot.get_snapshot()
    name, seller, seller_id = meaning.model, None, None
    try:
        seller = prices.find_provider(None, None, url.partition("?")[0])
    except LookupError:  # A gateway: go by the name, which it may write as `openai/gpt-4o`.
        if not (seller_id := _SELLERS.get(meaning.provider)):
            name = name.rpartition("/")[2]
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        seller, model = prices.find_provider_model(name, seller, seller_id, None)
        dollars = float(model.calc_price(counts, seller).total_price)
    except (LookupError, ValueError):  # Not listed, or counts that contradict each other.
        return None
    # The list also holds models for which it has no price by the token.
    is_unpriced = not dollars and usage.total_tokens and not meaning.model.endswith(":free")
    return None if is_unpriced else dollars
