// Shows texts and lists of any length. What is long is built only when it is asked for.

/** @import { Child } from "../dom.js" */
import { h } from "../dom.js";
import { exact } from "../format.js";
import { button } from "../parts.js";
import { medium, splitMedia } from "./media.js";
import { cutAt, pieces } from "./text.js";

/** A text is laid out in pieces of this length, each when it comes into view. */
const pieceLength = 10_000;
const listStep = 200;
const charactersPerLine = 80;

/** @param {string} text */
export const wholeText = (text) => pieces(text, pieceLength).map((piece) => h("div", { class: "piece" }, piece));

/**
 * Shows about so many lines of a text, and the rest on request.
 * @param {string} text
 * @param {number} lines
 * @param {"words" | "code"} kind
 */
function clipped(text, lines, kind) {
  const start = text
    .slice(0, cutAt(text, lines * charactersPerLine))
    .split("\n", lines)
    .join("\n");
  if (text.length - start.length < charactersPerLine) return h("div", { class: kind }, text);
  const element = h("div", { class: kind, tabindex: -1 }, `${start.trimEnd()} …`);
  const showAll = () => {
    element.classList.add("whole");
    element.replaceChildren(...wholeText(text));
    element.tabIndex = 0;
    element.focus({ preventScroll: true });
  };
  element.append(h("div", {}, link(`Show all ${exact(text.length)} characters`, showAll)));
  return element;
}

/**
 * Shows a text, followed by the media that it names.
 * @param {string} project
 * @param {string} text
 * @param {number} lines
 * @param {"words" | "code"} kind
 * @returns {Child[]}
 */
export function passage(project, text, lines, kind) {
  const { words, sources } = splitMedia(text);
  return [clipped(words, lines, kind), ...inSteps(sources, (source) => medium(project, source))];
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export const link = (label, onclick) => h("button", { type: "button", class: "link", onclick }, label);

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Element} show
 * @returns {Element[]}
 */
export function inSteps(items, show) {
  const shown = items.slice(0, listStep).map((item) => show(item));
  const rest = items.slice(listStep);
  if (rest.length === 0) return shown;
  const more = button(`Show more of the other ${exact(rest.length)}`, () => more.replaceWith(...inSteps(rest, show)));
  return [...shown, more];
}

/**
 * @param {string} title
 * @param {() => Child[]} build runs when it is first opened
 */
export function folded(title, build) {
  const element = h("details", {}, h("summary", {}, title));
  element.addEventListener("toggle", () => element.append(h("div", { class: "stack" }, build())), { once: true });
  return element;
}
