// Shows an input, an output and metadata: as a conversation where there is one, and else as readable JSON or text.

/** @import { Child } from "../dom.js" */
/** @import { Content } from "../types.js" */
/** @import { Block } from "./blocks.js" */
/** @import { Conversation, Message } from "./messages.js" */
import { act } from "../dialog.js";
import { h } from "../dom.js";
import { bytes, counted } from "../format.js";
import { actions, badge, note } from "../parts.js";
import { blockOf, blocksOf } from "./blocks.js";
import { fold } from "./folding.js";
import { addressOf, medium } from "./media.js";
import { conversationOf } from "./messages.js";
import { folded, inSteps, link, passage, wholeText } from "./prose.js";
import { isObject, parsed, readable } from "./text.js";

/** So many lines of a text are shown at first: of the last message, or of a field without messages, and of any other. */
const [manyLines, fewLines] = [16, 6];
const styledRoles = ["system", "developer", "user", "assistant", "tool"];

/**
 * @param {string} project
 * @param {Content} content
 * @param {Content | undefined} before that of the call before
 * @returns {Child[]}
 */
export function inputAndOutput(project, { input, output }, before) {
  if (!input && !output) return [note("No input or output was sent.")];
  const [question, answer] = conversationsOf({ input, output });
  const earlier = question && before ? conversationsOf(before).flatMap((found) => found?.messages ?? []) : [];
  return [
    input && field("Input", input, question ? conversation(project, question, earlier) : value(project, input, manyLines)),
    // The output of a graph's step repeats the state that it was given.
    output && field("Output", output, answer ? conversation(project, answer, question?.messages ?? []) : value(project, output, manyLines)),
  ];
}

/**
 * @param {string} project
 * @param {object} metadata
 */
export function metadataField(project, metadata) {
  return Object.keys(metadata).length > 0 && field("Metadata", JSON.stringify(metadata), value(project, metadata, fewLines));
}

/**
 * A plain text that answers a conversation is the assistant's.
 * @param {{input: string, output: string}} content
 * @returns {(Conversation | undefined)[]}
 */
function conversationsOf({ input, output }) {
  const question = conversationOf(input, "user");
  const text = question && parsed(output);
  const plain = typeof text === "string" ? { messages: [{ role: "assistant", blocks: blocksOf(text) }] } : undefined;
  return [question, plain ?? conversationOf(output, "assistant")];
}

/**
 * @param {string} title
 * @param {string} raw
 * @param {Child[]} shown
 */
function field(title, raw, shown) {
  const formatted = h("div", { class: "stack" }, shown);
  const plain = h("div", { class: "code whole", tabindex: 0, hidden: true });
  const toggle = link("Raw", () => {
    if (!plain.hasChildNodes()) plain.append(...wholeText(raw));
    [plain.hidden, formatted.hidden] = [formatted.hidden, plain.hidden];
    toggle.ariaPressed = String(formatted.hidden);
  });
  toggle.ariaPressed = "false";
  const file = new Blob([raw], { type: "application/octet-stream" });
  const download = () => {
    const extension = typeof parsed(raw) === "string" ? "txt" : "json";
    h("a", { href: addressOf(file, section), download: `${title.toLowerCase()}.${extension}` }).click();
  };
  const controls = actions(
    toggle,
    link("Copy", () => act(copy(raw), `Copied the ${title.toLowerCase()}.`)),
    link("Download", download),
  );
  const head = h("div", { class: "field-head" }, h("h3", {}, title), h("small", {}, bytes(file.size)), controls);
  const section = h("section", { class: `stack ${title.toLowerCase()}` }, head, formatted, plain);
  return section;
}

/** @param {string} text */
async function copy(text) {
  if (!isSecureContext) throw new Error("A browser lets only pages on HTTPS or localhost copy. Use Download.");
  await navigator.clipboard.writeText(text);
}

/**
 * @param {string} project
 * @param {unknown} shown
 * @param {number} lines
 */
function value(project, shown, lines) {
  const whole = parsed(shown);
  return passage(project, readable(shown), lines, typeof whole === "string" ? "words" : "code");
}

/**
 * @param {string} project
 * @param {Conversation} found
 * @param {Message[]} before
 * @returns {Child[]}
 */
function conversation(project, { messages, rest }, before) {
  /** @param {Message} one */
  const show = (one) => message(project, one, one === messages.at(-1) ? manyLines : fewLines);
  const runs = fold(messages, before).flatMap((run) => {
    if (run.kind === "shown") return run.messages.map(show);
    const count = run.messages.length;
    const title = run.kind === "earlier" ? counted(count, "earlier message") : counted(count, "repeated message");
    return [folded(title, () => inSteps(run.messages, show))];
  });
  if (rest === undefined) return runs;
  const keys = isObject(rest) ? Object.keys(rest) : [];
  const title = keys.length > 0 && keys.length <= 4 ? `Other fields: ${keys.join(", ").slice(0, 80)}` : "Other fields";
  return [...runs, folded(title, () => value(project, rest, manyLines))];
}

/**
 * @param {string} project
 * @param {Message} message
 * @param {number} lines
 */
function message(project, { role, name, blocks }, lines) {
  return h(
    "article",
    { class: `message ${styledRoles.includes(role) ? role : ""}` },
    h("div", { class: "speaker" }, h("span", {}, role), name && h("bdi", {}, name)),
    inSteps(blocks, (one) => block(project, one, lines)),
    blocks.length === 0 && note("No content was recorded."),
  );
}

/**
 * @param {string} project
 * @param {Block} block
 * @param {number} lines
 * @returns {Element}
 */
function block(project, { kind, value: said, name, id, failed }, lines) {
  if (kind === "medium") return medium(project, said, name);
  if (kind === "reasoning") return folded("Reasoning", () => (said ? value(project, said, manyLines) : [note("It was not recorded.")]));
  if (kind === "text" || kind === "data") return h("div", { class: "stack" }, value(project, said, lines));
  const title = h(
    "div",
    { class: "tool-title" },
    kind === "call" ? "Calls" : name ? "Result of" : "Result",
    name && h("code", {}, name),
    failed && badge("bad", "Error"),
    id && h("small", {}, id),
  );
  // A result may be blocks itself, such as a text and a screenshot.
  const isBlocks = kind === "result" && Array.isArray(said) && said.length > 0 && said.every(blockOf);
  const body = isBlocks ? inSteps(blocksOf(said), (inner) => block(project, inner, lines)) : value(project, said, lines);
  return h("div", { class: `stack ${kind}` }, title, body);
}
