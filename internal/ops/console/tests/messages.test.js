// The recordings of frameworks are read in tests/frameworks. These are the shapes that they lack.

import { deepEqual, ok } from "node:assert/strict";
import { test } from "node:test";
import { fold } from "../assets/viewer/folding.js";
import { conversationOf } from "../assets/viewer/messages.js";
import { seeded } from "./random.js";

/** @param {unknown} value */
const read = (value) => conversationOf(JSON.stringify(value), "user");

/** @param {unknown} value */
const script = (value) =>
  read(value)?.messages.map(({ role, blocks }) => {
    const said = blocks.map((b) => [b.kind, b.name, b.failed && "failed", JSON.stringify(b.value)].filter(Boolean).join(" "));
    return `${role}: ${said.join(", ")}`;
  });

test("a tool's call and its result read the same from every provider", () => {
  const args = { q: 1 };
  const shapes = {
    chat: [
      { role: "assistant", content: null, tool_calls: [{ id: "c", type: "function", function: { name: "f", arguments: '{"q":1}' } }] },
      { role: "tool", tool_call_id: "c", content: "ok" },
    ],
    functions: [
      { role: "assistant", function_call: { name: "f", arguments: '{"q":1}' } },
      { role: "function", name: "f", content: "ok" },
    ],
    responses: [
      { type: "function_call", id: "item", call_id: "c", name: "f", arguments: '{"q":1}' },
      { type: "function_call_output", call_id: "c", output: "ok" },
    ],
    anthropic: [
      { role: "assistant", content: [{ type: "tool_use", id: "c", name: "f", input: args }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: "c", content: "ok" }] },
    ],
    gemini: {
      contents: [
        { role: "model", parts: [{ functionCall: { name: "f", args } }] },
        { parts: [{ functionResponse: { name: "f", response: "ok" } }] },
      ],
    },
    genkit: [
      { role: "model", content: [{ toolRequest: { ref: "c", name: "f", input: args } }] },
      { role: "tool", content: [{ toolResponse: { ref: "c", output: "ok" } }] },
    ],
    langChainOnAnthropic: [
      { type: "ai", content: [{ type: "tool_use", id: "c", name: "f", input: args }], tool_calls: [{ id: "c", name: "f", args }] },
      { lc: 1, id: ["langchain_core", "messages", "ToolMessage"], kwargs: { tool_call_id: "c", content: "ok" } },
    ],
    pydantic: [
      { kind: "response", parts: [{ part_kind: "tool-call", tool_call_id: "c", tool_name: "f", args }] },
      { kind: "request", parts: [{ part_kind: "tool-return", tool_call_id: "c", content: "ok" }] },
    ],
    openInference: [
      { message: { role: "assistant", tool_calls: [{ tool_call: { id: "c", function: { name: "f", arguments: '{"q":1}' } } }] } },
      { message: { role: "tool", tool_call_id: "c", content: "ok" } },
    ],
  };
  for (const [name, shape] of Object.entries(shapes)) deepEqual(script(shape), ['assistant: call f {"q":1}', 'tool: result f "ok"'], name);
});

test("an image is found in every provider's block", () => {
  for (const block of [
    { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } },
    { inlineData: { mimeType: "image/png", data: "AAAA" } },
    { image: { format: "png", source: { bytes: "AAAA" } } },
    { type: "blob", mime_type: "image/png", content: "AAAA" },
    { type: "file", mediaType: "image/png", data: "AAAA" },
  ]) {
    deepEqual(script([{ role: "user", content: [block] }]), ['user: medium image/png "AAAA"']);
  }
  for (const block of [
    { type: "image_url", image_url: { url: "https://x/y" } },
    { type: "input_image", image_url: "https://x/y" },
  ]) {
    deepEqual(script([{ role: "user", content: [block] }]), ['user: medium "https://x/y"']);
  }
});

test("a failed tool is marked", () => {
  deepEqual(script([{ type: "tool_result", is_error: true, content: "no" }]), ['tool: result failed "no"']);
  deepEqual(script([{ type: "tool-result", output: { type: "error-text", value: "no" } }]), ['tool: result failed "no"']);
});

test("what is not understood is kept", () => {
  const request = { system: "Be brief.", temperature: 0, messages: [["human", "Hi"], { role: "user", content: [{ type: "new", x: 1 }] }] };
  deepEqual(script(request), ['system: text "Be brief."', 'user: text "Hi"', 'user: data {"type":"new","x":1}']);
  deepEqual(read(request)?.rest, { temperature: 0 });
  deepEqual(script([{ role: "user", content: "Hi" }, { type: "new" }]), ['user: text "Hi"', 'user: data {"type":"new"}']);
});

test("other data is no conversation", () => {
  const others = [
    "Hello",
    [],
    [1, 2],
    { role: "admin", name: "Ann" },
    { input: "a question" },
    { message: "Not found", code: 404 },
    [{ text: "a document", score: 0.9 }],
    { parts: [{ sku: 1 }] },
    [{ type: "image", width: 3 }],
  ];
  for (const other of others) deepEqual(read(other), undefined, JSON.stringify(other));
});

test("no JSON makes the reader fail", () => {
  const draw = seeded(7);
  const keys = "role content parts type text messages message tool_calls function data kwargs lc id source output system config audio";
  const more = "tool_call reasoningContent summary image toolResult model value name finish_reason toString __proto__";
  const names = `${keys} ${more}`.split(" ");
  const leaves = [null, 0, true, "", "user", "tool", "text", "tool_use", "tool_result", "image", "reasoning", "ai", '[{"text":"x"}]'];
  /**
   * @param {number} depth
   * @returns {unknown}
   */
  const any = (depth) => {
    const kind = depth > 4 ? 0 : draw(4);
    if (kind === 0 || (depth > 0 && kind === 1)) return leaves[draw(leaves.length)];
    const items = Array.from({ length: draw(6) }, () => any(depth + 1));
    return draw(3) === 0 ? items : Object.fromEntries(items.map((item) => [names[draw(draw(2) ? 5 : names.length)], item]));
  };
  let found = 0;
  for (let i = 0; i < 10_000; i++) {
    const messages = read(any(0))?.messages ?? [];
    found += fold(messages, messages).length;
  }
  ok(found > 250, `only ${found} were conversations`);
});

/** @param {string} letters */
const chat = (letters) => read([...letters].map((content) => ({ role: "user", content })))?.messages ?? [];

/**
 * @param {string} now
 * @param {string} before
 */
const folding = (now, before) =>
  fold(chat(now), chat(before))
    .map((run) => `${run.kind} ${run.messages.map((message) => message.blocks[0].value).join("")}`)
    .join(", ");

test("what repeats the call before is folded", () => {
  deepEqual(folding("abcd", "abc"), "repeated abc, shown d");
  deepEqual(folding("abc", "abc"), "repeated ab, shown c", "a retry");
  deepEqual(folding("Xbcd", "abc"), "shown X, repeated bc, shown d", "a system prompt that has changed");
  deepEqual(folding("acde", "abcd"), "repeated acd, shown e", "a window that slides");
  deepEqual(folding("ayyz", "ay"), "repeated ay, shown yz", "the same words again");
  deepEqual(folding("abcdefg", ""), "earlier abcd, shown efg");
});

test("folding loses nothing, shows the newest, and calls only repeats so", () => {
  const draw = seeded(3);
  const letters = () => Array.from({ length: 1 + draw(30) }, () => "abcdefghij"[draw(10)]).join("");
  for (let i = 0; i < 500; i++) {
    const [now, before] = [chat(letters()), letters()];
    const runs = fold(now, chat(before));
    deepEqual(
      runs.flatMap((run) => run.messages),
      now,
    );
    ok(runs.length <= 6 && runs.at(-1)?.kind === "shown");
    for (const run of runs) ok(run.kind !== "repeated" || run.messages.every((message) => before.includes(message.blocks[0].value)));
  }
});
