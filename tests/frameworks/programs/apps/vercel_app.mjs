// Calls through Vercel's AI SDK.

import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { openai } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import {
  BatchSpanProcessor,
  NodeTracerProvider,
} from "@opentelemetry/sdk-trace-node";
import { embed, generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const recorder = process.env.RECORDER_URL;
const anthropic = createAnthropic({ baseURL: `${recorder}/anthropic/v1` });
const bedrock = createAmazonBedrock({ baseURL: `${recorder}/bedrock` });
const google = createGoogleGenerativeAI({
  baseURL: `${recorder}/gemini/v1beta`,
  apiKey: "mock",
});

const question = "What is the weather in Paris?";
const context = {
  runtimeContext: { userId: "user-7", sessionId: "session-42" },
  telemetry: { includeRuntimeContext: { userId: true, sessionId: true } },
};
const request = {
  instructions: "Answer briefly.",
  prompt: question,
  ...context,
};
const weather = tool({
  description: "Look up the weather.",
  inputSchema: z.object({ city: z.string() }),
  /** @param {{city: string}} input */
  execute: async ({ city }) => `${city}: 18 C, clear`,
});

/** @type {Record<string, () => PromiseLike<unknown>>} */
const scenarios = {
  agent: () =>
    generateText({
      ...request,
      model: openai.responses("gpt-5.6-terra"),
      tools: { get_weather: weather },
      stopWhen: stepCountIs(2),
    }),
  "chat-stream": () =>
    streamText({ ...request, model: openai.chat("gpt-5.4-mini") }).text,
  "responses-flex": () =>
    generateText({
      ...request,
      model: openai.responses("gpt-5.4-mini"),
      providerOptions: { openai: { serviceTier: "flex" } },
    }),
  "claude-hour-cache": () =>
    generateText({
      ...request,
      model: anthropic("claude-sonnet-4-6"),
      providerOptions: {
        anthropic: {
          cacheControl: { type: "ephemeral", ttl: "1h" },
          thinking: { type: "enabled", budgetTokens: 2048 },
        },
      },
    }),
  gemini: () => generateText({ ...request, model: google("gemini-3.5-flash") }),
  bedrock: () =>
    generateText({
      ...request,
      model: bedrock("global.anthropic.claude-sonnet-4-6"),
    }),
  embedding: () =>
    embed({
      ...context,
      model: openai.embedding("text-embedding-3-small"),
      value: question,
    }),
};

/**
 * Runs each scenario, and tells the recorder when it has ended.
 * @returns {Promise<void>}
 */
export async function record() {
  const provider = new NodeTracerProvider({
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
  });
  provider.register();
  for (const [name, scenario] of Object.entries(scenarios)) {
    await scenario();
    // A stream's spans end just after its text is complete.
    await new Promise((resolve) => setTimeout(resolve, 200));
    await provider.forceFlush();
    await fetch(`${recorder}/scenarios/${name}`, { method: "POST" });
  }
}
