// JavaScript SDK 4: OTLP, with the trace's fields on the root span only.

import { LangfuseClient } from "@langfuse/client";
import { LangfuseSpanProcessor } from "@langfuse/otel";
import { startObservation } from "@langfuse/tracing";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { reply, request, run, tags } from "../scenario.mjs";

await run(async () => {
  const langfuse = new LangfuseClient();
  await langfuse.api.projects.get();
  const provider = new NodeTracerProvider({
    spanProcessors: [new LangfuseSpanProcessor()],
  });
  provider.register();

  const root = startObservation("handle-order");
  root.updateTrace({
    name: "checkout",
    userId: "user-7",
    sessionId: "session-7",
    tags,
  });
  root
    .startObservation("draft-reply", request, { asType: "generation" })
    .update(reply)
    .end();
  root.startObservation("look-up-stock").end();
  root.end();
  langfuse.score.create({ traceId: root.traceId, name: "helpful", value: 0.9 });
  await provider.shutdown();
  await langfuse.shutdown();
  return root.traceId;
});
