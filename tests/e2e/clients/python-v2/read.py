"""Python SDK 2 reads the daily metrics of the scenario."""

import os
from datetime import UTC, datetime, timedelta

from langfuse import Langfuse

import scenario


def read() -> str:
    metrics = Langfuse().api.metrics
    days = metrics.daily(
        trace_name="checkout",
        user_id="user-7",
        tags=scenario.TAGS,
        from_timestamp=datetime.now(UTC) - timedelta(days=1),
    ).data
    # The trace may have crossed midnight.
    scenario.expect(sum(day.count_traces for day in days), 1)
    scenario.expect(sum(day.count_observations for day in days), 3)
    [call] = [usage for day in days for usage in day.usage if usage.model]
    scenario.expect((call.model, call.total_usage), (scenario.MODEL, 150))
    scenario.expect(call.total_cost, 0.000036)
    scenario.expect(metrics.daily(user_id="nobody").meta.total_items, 0)
    return os.environ["TRACE_ID"]


scenario.run(read)
