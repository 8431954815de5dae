# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "genai-prices==0.4.2",
# ]
# ///
"""Reads scenarios as JSON, and writes them back with the cost of each call."""

import json
import sys
from collections import Counter
from typing import Any

from genai_prices import Usage, calc_price

# For each detail that a framework may leave out: the kinds of token that then pass
# for another kind.
MISTAKEN_KINDS = {
    "audio": {"inputAudio": "input", "outputAudio": "output"},
    "cache read": {"cacheRead": "input"},
    "cache write": {"cacheWrite": "input", "cacheWriteHour": "input"},
    "cache lifetime": {"cacheWriteHour": "cacheWrite"},
}


def cost(call: dict[str, Any], tokens: Counter[str], tier: str | None) -> float:
    """genai-prices counts each kind of token within the wider ones."""
    output = tokens["output"] + tokens["reasoning"] + tokens["outputAudio"]
    usage = Usage(
        input_tokens=tokens.total() - output,
        cache_read_tokens=tokens["cacheRead"],
        cache_write_tokens=tokens["cacheWrite"] + tokens["cacheWriteHour"],
        cache_write_1h_tokens=tokens["cacheWriteHour"],
        input_audio_tokens=tokens["inputAudio"],
        output_tokens=output,
        output_reasoning_tokens=tokens["reasoning"],
        output_audio_tokens=tokens["outputAudio"],
    )
    price = calc_price(
        usage,
        call["model"],
        provider_id=call["provider"],
        price_context={"service_tier": tier} if tier else None,
    )
    return float(price.total_price)


def add_costs(call: dict[str, Any]) -> None:
    tokens: Counter[str] = Counter(call["tokens"])
    tier = call.get("tier")
    without = {"tier": cost(call, tokens, None)}
    for detail, mistaken in MISTAKEN_KINDS.items():
        seen: Counter[str] = Counter()
        for kind, count in tokens.items():
            seen[mistaken.get(kind, kind)] += count
        without[detail] = cost(call, seen, tier)
    call["cost"] = cost(call, tokens, tier)
    call["costWithout"] = {
        detail: amount for detail, amount in without.items() if amount != call["cost"]
    }


scenarios = json.load(sys.stdin)
for scenario in scenarios:
    for call in scenario["calls"]:
        add_costs(call)
json.dump(scenarios, sys.stdout)
