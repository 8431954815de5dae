// Vercel's AI SDK, with the attributes that it sends only when asked.

import { OpenTelemetry } from "@ai-sdk/otel";
import { registerTelemetry } from "ai";
import { record } from "./apps/vercel_app.mjs";

registerTelemetry(
  new OpenTelemetry({
    usage: true,
    providerMetadata: true,
    runtimeContext: true,
  }),
);
await record();
