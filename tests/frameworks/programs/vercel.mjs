// Vercel's AI SDK, with its default options.

import { OpenTelemetry } from "@ai-sdk/otel";
import { registerTelemetry } from "ai";
import { record } from "./apps/vercel_app.mjs";

registerTelemetry(new OpenTelemetry());
await record();
