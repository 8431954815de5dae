// Vercel's AI SDK, with the spans that it made before version 7.

import { LegacyOpenTelemetry } from "@ai-sdk/otel";
import { registerTelemetry } from "ai";
import { record } from "./apps/vercel_app.mjs";

registerTelemetry(new LegacyOpenTelemetry());
await record();
