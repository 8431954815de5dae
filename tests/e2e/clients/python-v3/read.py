"""Python 3 is the last SDK with clients for traces, sessions and the older lists."""

import os

from langfuse import Langfuse

import scenario


def read() -> str:
    api, trace_id = Langfuse().api, os.environ["TRACE_ID"]

    [listed] = api.trace.list(user_id="user-7", tags=scenario.TAGS).data
    trace = api.trace.get(trace_id)
    scenario.expect((listed.id, listed.total_cost), (trace_id, 0.000036))
    scenario.expect((trace.name, len(trace.observations)), ("checkout", 3))

    [call] = api.observations.get_many(type="GENERATION").data
    scenario.expect((call.input, call.output), (scenario.INPUT, scenario.OUTPUT))
    scenario.expect(api.observations.get(call.id).usage_details["total"], 150)

    [session] = api.sessions.list().data
    scenario.expect([t.id for t in api.sessions.get(session.id).traces], [trace_id])

    scores = api.score_v_2.get().data
    scenario.expect({score.name for score in scores}, set(scenario.SCORES))
    for score in scores:
        scenario.expect(api.score_v_2.get_by_id(score.id).name, score.name)
    return trace_id


scenario.run(read)
