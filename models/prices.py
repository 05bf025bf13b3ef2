"""List prices of model calls, from the table that `genai-prices` ships. Nothing is fetched."""

from typing import Any

from langgraph_reflexion.core.conversation.messages import model_of


def price(model: str | None, input: int, output: int = 0, **cache: int) -> float | None:
    """The US dollars for these tokens of `provider:name`, or `None` if its price is not known.

    Args:
        cache: Those of `input` that are `cache_read_tokens` or `cache_write_tokens`.
    """
    if not model:
        return None
    from genai_prices import Usage, calc_price  # slow to import

    provider, _, name = model.partition(":") if ":" in model else ("", "", model)
    # Many providers serve OpenAI's API, so there only the model's name tells.
    known = None if provider in ("", "openai") else provider
    counts: dict[str, Any] = {"input_tokens": input, "output_tokens": output, **cache}
    try:
        return float(calc_price(Usage(**counts), name, provider_id=known).total_price)
    except (LookupError, ValueError):
        return None


def price_of(reply: object) -> float | None:
    """What a model's reply cost, by its own account of its model and its tokens."""
    if not (usage := getattr(reply, "usage_metadata", None)):
        return None
    details = usage.get("input_token_details") or {}
    return price(
        model_of(reply),
        usage["input_tokens"],
        usage["output_tokens"],
        cache_read_tokens=details.get("cache_read") or 0,
        cache_write_tokens=details.get("cache_creation") or 0,
    )


def nanodollars(dollars: float | None) -> int | None:
    """A price as a whole number, which a ledger adds up exactly."""
    return None if dollars is None else round(dollars * 1e9)
