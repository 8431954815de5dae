"""The current Python SDK: OTLP, with the trace's fields on every span."""

from langfuse import Langfuse, propagate_attributes

import scenario


def send() -> str:
    langfuse = Langfuse()
    if not langfuse.auth_check():
        raise SystemExit("the keys were refused")
    with (
        langfuse.start_as_current_observation(name="handle-order") as root,
        propagate_attributes(
            trace_name="checkout",
            user_id="user-7",
            session_id="session-7",
            tags=scenario.TAGS,
        ),
    ):
        generation = root.start_observation(
            name="draft-reply",
            as_type="generation",
            model=scenario.MODEL,
            input=scenario.INPUT,
            metadata=scenario.METADATA,
        )
        generation.update(output=scenario.OUTPUT, usage_details=scenario.USAGE)
        generation.end()
        root.start_observation(name="look-up-stock", as_type="span").end()
    langfuse.create_score(trace_id=root.trace_id, name="helpful", value=0.9)
    langfuse.shutdown()
    return root.trace_id


scenario.run(send)
