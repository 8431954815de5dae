// Reads one block of a message, in the shape of any provider or framework.

import { isObject, parsed } from "./text.js";

/**
 * @typedef {object} Block
 * @property {"text" | "reasoning" | "call" | "result" | "medium" | "data"} kind
 * @property {any} value the text, a call's arguments, its result, where a medium is, or what could not be read
 * @property {string} [name] a tool's name, or a medium's type
 * @property {string} [id] ties a result to its call
 * @property {boolean} [failed]
 */

const textTypes = /^((input_|output_|summary_|reasoning_)?text|refusal|(user|system|retry)_prompt)$/;
const reasoningTypes = /^(reasoning|(redacted_)?thinking)$/;
const callTypes = /(^|_)tool_(use|call)$|^(function|mcp|computer|\w+_search|code_interpreter|(local_)?shell|apply_patch)_call$/;
const resultTypes = /(^|_)tool_(result|return|call_response)$|_call_output$/;
const mediumTypes = /^((input_|output_)?(image|audio|video|file|document)(_url)?|blob|uri|media|binary)$/;

// Gemini, Bedrock, Genkit and OpenInference name a block's kind by its key.
const callKeys = ["functionCall", "function_call", "toolUse", "toolRequest"];
const resultKeys = ["functionResponse", "function_response", "toolResult", "toolResponse"];
const mediumKeys = ["inlineData", "inline_data", "fileData", "file_data", "image", "video", "document", "media"];
const wrapperKeys = ["message_content", "tool_call"];
const besideText = /^(text|thought|thought_?signature|cache_?control|cachePoint)$/i;

/**
 * Returns the first of some fields that is set.
 * @param {Record<string, any>} object
 * @param {string[]} keys
 */
export const pick = (object, keys) => keys.map((key) => object[key]).find((value) => value !== undefined && value !== null);

/** @param {unknown} value */
export const asText = (value) => (typeof value === "string" ? value : undefined);

/**
 * Returns nothing for what is no block of a known shape.
 * @param {any} raw
 * @returns {Block | undefined}
 */
export function blockOf(raw) {
  if (!isObject(raw)) return undefined;
  const wrapped = pick(raw, wrapperKeys);
  if (isObject(wrapped)) return blockOf(wrapped);
  const type = asText(raw.type ?? raw.part_kind)?.replaceAll("-", "_") ?? "";
  const text = asText(pick(raw, ["text", "content", "refusal", "value"]));
  if (textTypes.test(type) && text !== undefined) return { kind: "text", value: text };
  if (reasoningTypes.test(type)) return { kind: "reasoning", value: reasoningOf(raw) };
  if (resultTypes.test(type)) return resultOf(raw);
  if (callTypes.test(type) || raw.function?.arguments !== undefined || (raw.toolCallId && raw.toolName)) return callOf(raw);
  if (mediumTypes.test(type)) return mediumOf(raw);
  return type ? undefined : keyedBlockOf(raw);
}

/**
 * @param {Record<string, any>} raw
 * @returns {Block | undefined}
 */
function keyedBlockOf(raw) {
  const [call, result, medium] = [callKeys, resultKeys, mediumKeys].map((keys) => pick(raw, keys));
  const setKeys = Object.keys(raw).filter((key) => raw[key] !== null);
  if (isObject(call)) return callOf(call);
  if (isObject(result)) return resultOf(result);
  if (isObject(medium) && setKeys.length === 1) return mediumOf(medium);
  if (isObject(raw.reasoningContent)) return { kind: "reasoning", value: reasoningOf(raw.reasoningContent.reasoningText ?? {}) };
  // A retrieved document has a text too, and more that must not be hidden.
  if (typeof raw.text !== "string" || !setKeys.every((key) => besideText.test(key))) return undefined;
  return { kind: raw.thought ? "reasoning" : "text", value: raw.text };
}

/** @param {Record<string, any>} raw */
function reasoningOf(raw) {
  const thoughts = ["thinking", "text", "reasoning", "content", "summary"].flatMap((key) => raw[key] ?? []);
  return thoughts.flatMap((thought) => asText(thought?.text ?? thought) || []).join("\n\n");
}

/** @param {Record<string, any>} raw */
const idOf = (raw) => asText(pick(raw, ["call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "ref", "id"]));

/** @param {Record<string, any>} raw */
const nameOf = (raw) => asText(pick(raw, ["name", "toolName", "tool_name"]));

/**
 * @param {Record<string, any>} raw
 * @returns {Block}
 */
export function callOf(raw) {
  const call = [raw.function, raw.custom, raw.tool_call?.function].find(isObject) ?? raw;
  const name = nameOf(call) ?? asText(raw.type)?.replace(/_call$/, "");
  // A tool that the provider runs has fields of its own, which may hold its result too.
  const given = raw.output ? undefined : pick(call, ["arguments", "args", "input", "action"]);
  return { kind: "call", id: idOf(raw.tool_call ?? raw), name, value: parsed(given ?? (nameOf(call) && !raw.output ? {} : raw)) };
}

/**
 * @param {Record<string, any>} raw
 * @returns {Block}
 */
export function resultOf(raw) {
  const given = pick(raw, ["response", "result", "output", "content"]) ?? "";
  // Vercel's SDK puts a result into an object that says its type.
  const isTyped = /^(error-)?(text|json|content)$/.test(asText(given.type) ?? "") && "value" in given;
  const failed = raw.is_error === true || raw.isError === true || raw.status === "error" || (isTyped && given.type.startsWith("error"));
  return { kind: "result", id: idOf(raw), name: nameOf(raw), value: parsed(isTyped ? given.value : given), failed };
}

const sourceKeys = ["data", "bytes", "base64", "file_data", "content", "url", "uri", "file_uri", "fileUri", "image_url", "image"];
const typeKeys = ["media_type", "mime_type", "mediaType", "mimeType", "contentType"];
/** @type {Record<string, string>} */
const formats = { wav: "audio/wav", mp3: "audio/mpeg", png: "image/png", jpeg: "image/jpeg", gif: "image/gif", webp: "image/webp" };

/**
 * The bytes and their type may each be in the block, or in an object within it.
 * @param {Record<string, any>} raw
 * @returns {Block | undefined}
 */
export function mediumOf(raw) {
  const inner = Object.values(raw).filter(isObject);
  const places = [raw, ...inner, ...inner.flatMap(Object.values).filter(isObject)];
  /** @param {string[]} keys */
  const find = (keys) => places.flatMap((place) => keys.map((key) => asText(place[key]))).find(Boolean);
  const source = find(sourceKeys);
  if (!source || raw.source?.type === "text") return undefined;
  const format = find(["format"]) ?? "";
  return { kind: "medium", name: find(typeKeys) ?? (Object.hasOwn(formats, format) ? formats[format] : ""), value: source };
}

/**
 * Reads a message's content, which may be a text, a list of blocks, or such a list in JSON.
 * @param {unknown} content
 * @returns {Block[]}
 */
export function blocksOf(content) {
  const whole = parsed(content);
  // Gemini has its blocks in an object of their own, which some instrumentations keep.
  const value = Array.isArray(whole?.parts) && whole.parts.some(blockOf) ? whole.parts : whole;
  const isList = Array.isArray(value) && (typeof content !== "string" || value.some(blockOf));
  return (isList ? value : [content ?? ""]).flatMap((raw) => {
    if (typeof raw === "string") return raw ? [{ kind: "text", value: raw }] : [];
    return [blockOf(raw) ?? { kind: "data", value: raw }];
  });
}
