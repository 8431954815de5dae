// The current JavaScript SDK uploads an image and a sound, and reads them back.

import { deepStrictEqual } from "node:assert";
import { LangfuseClient } from "@langfuse/client";
import { LangfuseMedia } from "@langfuse/core";
import { LangfuseSpanProcessor } from "@langfuse/otel";
import { startObservation } from "@langfuse/tracing";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { run } from "../scenario.mjs";

await run(async () => {
  const provider = new NodeTracerProvider({
    spanProcessors: [new LangfuseSpanProcessor()],
  });
  provider.register();
  const image = Buffer.from(Array.from({ length: 256_000 }, (_, i) => i % 256));
  const sent = [
    `data:image/png;base64,${image.toString("base64")}`,
    `data:audio/wav;base64,${btoa("RIFF".repeat(1000))}`,
  ];
  const span = startObservation("describe", {
    input: { image: sent[0] },
    output: { sound: sent[1] },
  });
  span.end();
  await provider.shutdown();

  const tokens = await Promise.all(
    sent.map((base64DataUri) =>
      new LangfuseMedia({ source: "base64_data_uri", base64DataUri }).getTag(),
    ),
  );
  const read = await new LangfuseClient().media.resolveReferences({
    obj: tokens,
    resolveWith: "base64DataUri",
  });
  deepStrictEqual(read, sent);
  return span.traceId;
});
