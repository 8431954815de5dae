// Finds the conversation in an input or an output, in the shape of any provider or framework.

/** @import { Block } from "./blocks.js" */
import { asText, blockOf, blocksOf, callOf, mediumOf, pick, resultOf } from "./blocks.js";
import { isObject, parsed } from "./text.js";

/** @typedef {{role: string, name?: string, blocks: Block[]}} Message */
/** @typedef {{messages: Message[], rest?: unknown}} Conversation `rest` is what stood around the messages */

const roles = new Map(
  Object.entries({ human: "user", ai: "assistant", model: "assistant", function: "tool", request: "user", response: "assistant" }),
);
const bodyKeys = ["content", "parts", "contents", "tool_calls", "toolCalls", "function_call", "audio", "refusal", "finish_reason"];
const systemKeys = ["system", "instructions", "system_instruction", "systemInstruction"];
/** The keys under which requests, responses and the states of graphs keep their messages. */
const envelopeKeys = [
  "messages",
  "contents",
  "input",
  "inputs",
  "prompt",
  "new_message",
  "choices",
  "candidates",
  "generations",
  "output",
  "outputs",
  "update",
  "message",
  "content",
];
const deepestEnvelope = 8;

/**
 * Returns nothing if the text holds no conversation.
 * @param {string} text
 * @param {"user" | "assistant"} speaker the role of a message that names none
 * @returns {Conversation | undefined}
 */
export function conversationOf(text, speaker) {
  const found = read(parsed(text), speaker, 0);
  if (!found) return undefined;
  // Langfuse's handler for LangChain appends each tool's definition as a message.
  const tools = found.messages.filter(isToolDefinition).map((message) => message.blocks[0].value);
  const messages = found.messages.filter((message) => !isToolDefinition(message));
  nameResults(messages);
  return { messages, rest: tools.length > 0 ? { tools, ...(found.rest ? { rest: found.rest } : {}) } : found.rest };
}

/** @param {Message} message */
function isToolDefinition({ blocks: [block] }) {
  const tool = block?.kind === "result" && !block.id && block.value;
  return isObject(tool) && (tool.type === "function" || "input_schema" in tool);
}

/** @param {Message[]} messages */
function nameResults(messages) {
  const names = new Map();
  for (const block of messages.flatMap((message) => message.blocks)) {
    if (block.kind === "call" && block.id) names.set(block.id, block.name);
    if (block.kind === "result") block.name ??= names.get(block.id);
  }
}

/**
 * @param {unknown} value
 * @param {string} speaker
 * @param {number} depth
 * @returns {Conversation | undefined}
 */
function read(value, speaker, depth) {
  if (depth > deepestEnvelope) return undefined;
  if (Array.isArray(value)) return readList(value, speaker, depth);
  if (!isObject(value)) return undefined;
  const message = messageOf(value, speaker);
  return message ? { messages: [message] } : readEnvelope(value, speaker, depth);
}

/**
 * A list holds messages, envelopes, or blocks without a message around them, as in OpenAI's Responses API.
 * @param {unknown[]} items
 * @param {string} speaker
 * @param {number} depth
 * @returns {Conversation | undefined}
 */
function readList(items, speaker, depth) {
  /** @type {Message[]} */
  const messages = [];
  const rest = [];
  let known = 0;
  /** @type {Message | undefined} */
  let gathering;
  for (const item of items) {
    const block = isObject(item) && item.role ? undefined : blockOf(item);
    const found = block ? undefined : read(isPair(item) ? { role: item[0], content: item[1] } : item, speaker, depth + 1);
    if (block || found) known++;
    if (found) {
      for (const message of found.messages) messages.push(message);
      if (found.rest) rest.push(found.rest);
      gathering = undefined;
      continue;
    }
    const role = block?.kind === "result" ? "tool" : block?.kind === "call" || block?.kind === "reasoning" ? "assistant" : speaker;
    if (gathering?.role !== role) {
      gathering = { role, blocks: [] };
      messages.push(gathering);
    }
    gathering.blocks.push(block ?? { kind: "data", value: item });
  }
  return known > 0 && known >= items.length / 2 ? { messages, rest: rest.length > 0 ? rest : undefined } : undefined;
}

/**
 * LangChain takes a message as its role and its text.
 * @param {unknown} item
 * @returns {item is [string, unknown]}
 */
const isPair = (item) => Array.isArray(item) && item.length === 2 && /^(system|user|human|assistant|ai)$/.test(asText(item[0]) ?? "");

/**
 * @param {Record<string, any>} envelope
 * @param {string} speaker
 * @param {number} depth
 * @returns {Conversation | undefined}
 */
function readEnvelope(envelope, speaker, depth) {
  const systemKey = systemKeys.find((key) => envelope[key]) ?? "";
  const system = envelope[systemKey] ?? (isObject(envelope.config) ? pick(envelope.config, systemKeys) : undefined);
  // Only in a call of a model is a bare text a message.
  const isCall = system !== undefined || "model" in envelope || "finish_reason" in envelope;
  for (const key of envelopeKeys) {
    const value = envelope[key];
    const isBare = isCall && (typeof value === "string" || (key === "message" && isObject(value) && !value.role));
    const bare = isBare && { role: speaker, ...(isObject(value) ? value : { content: value }) };
    const found = read(parsed(value), speaker, depth + 1) ?? read(bare, speaker, depth + 1);
    if (!found) continue;
    const others = Object.entries({ ...envelope, [key]: found.rest, [systemKey]: undefined });
    const rest = others.filter(([, other]) => other !== undefined && other !== null);
    // A response repeats the instructions of its request.
    const lead = system && speaker === "user" ? [{ role: "system", blocks: blocksOf(system) }] : [];
    if (system && lead.length === 0 && systemKey) rest.push([systemKey, system]);
    return { messages: [...lead, ...found.messages], rest: rest.length > 0 ? Object.fromEntries(rest) : undefined };
  }
  return undefined;
}

/**
 * @param {Record<string, any>} raw
 * @returns {string | undefined}
 */
function roleOf(raw) {
  const [type, eventName, kind] = [raw.type, raw["event.name"], raw.kind].map((value) => asText(value) ?? "");
  const langChain = /^(human|ai|system|tool|function)(Message(Chunk)?)?$/i.exec(type)?.[1];
  const event = /^gen_ai\.(\w+)\.message$/.exec(eventName)?.[1];
  const pydantic = /^(request|response)$/.exec(kind)?.[1];
  // Google's ADK logs every message as the user's, with Gemini's own message in it.
  const inner = raw.content?.parts && raw.role ? raw.content.role : undefined;
  const role = (asText(inner) ?? asText(raw.role) ?? langChain ?? event ?? pydantic)?.toLowerCase();
  return role === "unknown" ? undefined : role && (roles.get(role) ?? role);
}

/**
 * @param {Record<string, any>} raw
 * @param {string} speaker
 * @returns {Message | undefined}
 */
function messageOf(raw, speaker) {
  // LangChain serializes a message in two ways.
  if (raw.lc && isObject(raw.kwargs) && Array.isArray(raw.id)) return plainMessageOf({ type: raw.id.at(-1), ...raw.kwargs }, speaker);
  if (roleOf(raw) && isObject(raw.data)) return plainMessageOf({ type: raw.type, ...raw.data }, speaker);
  return plainMessageOf(raw, speaker);
}

/**
 * @param {Record<string, any>} raw
 * @param {string} speaker
 * @returns {Message | undefined}
 */
function plainMessageOf(raw, speaker) {
  const calls = parsed(pick(raw, ["tool_calls", "toolCalls"]));
  const hasBlocks = Array.isArray(calls) || (Array.isArray(raw.parts) && raw.parts.some(blockOf));
  const role = roleOf(raw) ?? (hasBlocks && !raw.messages ? speaker : undefined);
  const hasBody = bodyKeys.some((key) => key in raw) || (role === speaker && Object.keys(raw).length === 1);
  if (!role || !hasBody) return undefined;

  const content = pick(raw, ["parts", "contents", "content"]);
  const said = blocksOf(content);
  const isResult = (/** @type {Block} */ block) => block.kind === "result";
  if (role === "tool" && !said.some(isResult)) return { role, blocks: [resultOf({ ...raw, content })] };

  const blocks = [
    ...reasoningOf(raw),
    ...said,
    ...blocksOf(raw.refusal),
    ...audioOf(raw.audio),
    ...callsOf([calls, raw.function_call].flat(), said),
  ];
  // Anthropic and Gemini have the user hand in a tool's result.
  return { role: blocks.length > 0 && blocks.every(isResult) ? "tool" : role, name: asText(raw.name), blocks };
}

/**
 * @param {Record<string, any>} raw
 * @returns {Block[]}
 */
function reasoningOf(raw) {
  const value = asText(pick(raw, ["reasoning_content", "reasoning"]));
  return value ? [{ kind: "reasoning", value }] : [];
}

/**
 * @param {unknown} audio
 * @returns {Block[]}
 */
function audioOf(audio) {
  if (!isObject(audio)) return [];
  const medium = mediumOf({ format: "wav", ...audio });
  return [...blocksOf(audio.transcript), ...(medium ? [medium] : [])];
}

/**
 * LangChain lists a call again that the content has as a block.
 * @param {unknown[]} listed
 * @param {Block[]} said
 */
function callsOf(listed, said) {
  const ids = new Set(said.map((block) => block.id));
  return listed
    .filter(isObject)
    .map(callOf)
    .filter((call) => !call.id || !ids.has(call.id));
}
