"""The cost of a call: as its response states it, or by the list prices of `genai-prices`.

Nothing is fetched. A cost that cannot be worked out in full is `None`.
"""

from __future__ import annotations

import contextlib
from typing import Any

from .._support.model import Request, Response
from . import kit
from .meaning import Meaning, Usage
from .registry import PROVIDERS

_BY_NAME = {provider.name: provider for provider in PROVIDERS}
_READERS = [provider.bills for provider in PROVIDERS if provider.bills]
_USUAL_TERMS = {"", "auto", "default", "standard", "on_demand"}
_RATES = {"web_searches": "web_searches_kcount", "storage_searches": "storage_searches_kcount"}


def cost(meaning: Meaning, url: str, response: Response | None = None) -> float | None:
    """What the call costs, or `None` if its usage or its model's price is unknown."""
    if meaning.usage is None or not meaning.model or meaning._details.is_cut:
        return None
    call = kit.ParsedCall(Request("POST", url, {}), response)
    provider = _BY_NAME.get(meaning.provider)
    stated = provider.stated_cost(call) if provider and provider.stated_cost else None
    if stated is not None:
        return stated
    is_free, total = meaning.model.endswith(":free"), 0.0
    for bill in _bills(call, meaning.usage):
        try:
            seller, model = _listed(bill.model or meaning.model, meaning.provider, url)
            price = _price(bill, seller, model)
        except (AttributeError, LookupError, TypeError, ValueError):
            return None  # It is not listed, or its counts are malformed or contradict each other.
        # The list also holds models for which it has no price by the token.
        if bill.usage.total_tokens and not (price or is_free):
            return None
        total += price
    return total if total or is_free else None


def cache_saving(model: str, provider: str, url: str, tokens: int) -> float | None:
    """How much less that input costs when it is read from the cache, if the list says."""
    import genai_prices

    try:
        seller, listed = _listed(model, provider, url)
        full, cached = (
            listed.calc_price(genai_prices.Usage(input_tokens=tokens, cache_read_tokens=n), seller)
            for n in (0, tokens)
        )
    except (LookupError, TypeError, ValueError):
        return None
    return float(full.total_price - cached.total_price) or None


def _price(bill: kit.Bill, seller: Any, model: Any) -> float:
    """The dollars of one bill. `LookupError` if the list has no rate for one of its fees."""
    import genai_prices

    # Before 0.1.13 the list takes no terms, and so has no price for unusual ones.
    are_usual = _USUAL_TERMS.issuperset(bill.terms.values())
    terms = {} if are_usual else {"price_context": bill.terms}
    counters = _counters(bill, seller)
    price = model.calc_price(genai_prices.Usage(**counters), seller, **terms)
    for name, count in bill.fees.items():
        if not getattr(price.model_price, _RATES.get(name, ""), None):
            raise LookupError(name)
        counters[name] = count
        price = model.calc_price(genai_prices.Usage(**counters), seller, **terms)
    surcharge = float(price.input_price + price.output_price) * (bill.factor - 1)
    return float(price.total_price) + surcharge


def _bills(call: kit.ParsedCall, usage: Usage) -> list[kit.Bill]:
    """Those that add up to what the dialect has read, which may be a user's own."""
    for read in _READERS:
        bills = list(read(call.events))
        if bills and sum((bill.usage for bill in bills), Usage()) == usage:
            return bills
    return [kit.Bill(usage)]


def _listed(name: str, provider: str, url: str) -> tuple[Any, Any]:
    """The seller and the model, as `genai-prices` lists them."""
    prices, seller, seller_id = _price_list(), None, ""
    try:
        seller = prices.find_provider(None, None, url.partition("?")[0])
    except LookupError:  # A gateway: go by the name, which it may write as `openai/gpt-4o`.
        seller_id = _BY_NAME[provider].priced_as if provider in _BY_NAME else ""
        if not seller_id:
            name = name.rpartition("/")[2]
    found: tuple[Any, Any] = prices.find_provider_model(name, seller, seller_id or None, None)
    return found


def _counters(bill: kit.Bill, seller: Any) -> dict[str, int]:
    """What the dialect, the API's maker and the seller read. One may know more than another."""
    names = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
    counters = {name: getattr(bill.usage, name) for name in names}
    if bill.maker:
        maker = _price_list().find_provider(None, bill.maker, None)
        own = bill.maker if bill.flavor == "default" else bill.flavor
        for reader, flavor in (maker, bill.flavor), (seller, own), (seller, "default"):
            with contextlib.suppress(ValueError):  # It does not know this shape.
                _, usage = reader.extract_usage(bill.body, api_flavor=flavor)
                for name, count in vars(usage).items():
                    counters[name] = max(count or 0, counters.get(name, 0))
    return counters


def _price_list() -> Any:
    import genai_prices.data_snapshot

    return genai_prices.data_snapshot.get_snapshot()
