// The current JavaScript SDK reads back the scenario, and deletes it.
import { deepStrictEqual } from "node:assert";
import { LangfuseClient } from "@langfuse/client";
import { reply, run } from "../scenario.mjs";

await run(async () => {
  const { api } = new LangfuseClient();
  const traceId = process.env.TRACE_ID ?? "";

  const fields = "core,basic,time,io,metadata,model,usage,prompt,metrics";
  const calls = await api.observations.getMany({ fields, type: "GENERATION" });
  deepStrictEqual(
    calls.data.map((call) => [call.traceId, call.output, call.totalCost]),
    [[traceId, reply.output, 0.000036]],
  );

  const tokens = {
    view: "observations",
    metrics: [{ measure: "totalTokens", aggregation: "sum" }],
    fromTimestamp: new Date(Date.now() - 86_400_000),
    toTimestamp: new Date(Date.now() + 86_400_000),
  };
  const totals = await api.metrics.metrics({ query: JSON.stringify(tokens) });
  deepStrictEqual(totals.data, [{ sum_totalTokens: 150 }]);

  const groups = [];
  /** @type {string | undefined} */
  let cursor;
  do {
    const query = JSON.stringify({
      ...tokens,
      dimensions: [{ field: "userId" }, { field: "type" }],
      config: { row_limit: 1 },
      cursor,
    });
    /** @type {{data: Record<string, unknown>[], meta?: {cursor?: string}}} */
    const page = await api.metrics.metrics({ query });
    groups.push(...page.data);
    cursor = page.meta?.cursor;
  } while (cursor);
  deepStrictEqual(groups, [
    { userId: "user-7", type: "GENERATION", sum_totalTokens: 150 },
    { userId: "user-7", type: "SPAN", sum_totalTokens: 0 },
  ]);

  const scores = await api.scores.getMany({
    name: "helpful",
    fields: "subject",
  });
  deepStrictEqual(
    scores.data.map((score) => [score.value, score.subject?.id]),
    [[0.9, traceId]],
  );
  await api.trace.delete(traceId);
  return traceId;
});
