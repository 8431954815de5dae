"""The current Python SDK reads back the scenario, and deletes it."""

import json
import os
from datetime import UTC, datetime, timedelta

from langfuse import Langfuse

import scenario

GROUPS = "core,basic,time,io,metadata,model,usage,prompt,metrics,trace_context"


def read() -> str:
    api, trace_id = Langfuse().api, os.environ["TRACE_ID"]
    now, day = datetime.now(UTC), timedelta(days=1)

    first = api.observations.get_many(limit=2, from_start_time=now - day)
    rest = api.observations.get_many(fields="core", cursor=first.meta.cursor)
    scenario.expect(len(first.data) + len(rest.data) >= 3, True)
    scenario.expect(rest.meta.cursor, None)
    [call] = api.observations.get_many(fields=GROUPS, type="GENERATION").data
    scenario.expect((call.output, call.total_cost), (scenario.OUTPUT, 0.000036))
    scenario.expect((call.trace_id, call.user_id), (trace_id, "user-7"))

    query = {
        "view": "observations",
        "metrics": [{"measure": "totalTokens", "aggregation": "sum"}],
        "fromTimestamp": (now - day).isoformat(),
        "toTimestamp": (now + day).isoformat(),
    }
    totals = api.metrics.metrics(query=json.dumps(query)).data
    scenario.expect(totals, [{"sum_totalTokens": 150}])

    by_name = {
        **query,
        "dimensions": [{"field": "userId"}, {"field": "name"}],
        "metrics": [{"measure": "totalCost", "aggregation": "sum"}],
        "config": {"row_limit": 2},
    }
    page = api.metrics.metrics(query=json.dumps(by_name))
    cursor = page.dict()["meta"]["cursor"]
    last = api.metrics.metrics(query=json.dumps({**by_name, "cursor": cursor}))
    scenario.expect(
        [(row["name"], row["sum_totalCost"]) for row in page.data + last.data],
        [("draft-reply", 0.000036), ("handle-order", 0), ("look-up-stock", 0)],
    )
    scenario.expect(last.dict()["meta"], {"hasMore": False})

    scores = api.scores.get_many(fields="details,subject,annotation").data
    scenario.expect({score.name: score.value for score in scores}, scenario.SCORES)
    api.scores.delete(scores[0].id)
    api.trace.delete("never-sent")
    api.trace.delete_multiple(trace_ids=[trace_id])
    return trace_id


scenario.run(read)
