// The pieces that pages are made of.

/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @type {Record<string, [Tone, string]>} */
const states = {
  RUNNING: ["good", "Running"],
  PAUSED: ["warn", "Paused"],
  STOPPED: ["warn", "Stopped"],
  FAILED: ["bad", "Failing"],
  UNASSIGNED: ["bad", "No process"],
};

/** @param {string} state */
export const stateBadge = (state) => badge(...(states[state] ?? ["plain", state]));

/** @param {string} level */
export const levelBadge = (level) => (level === "ERROR" ? badge("bad", "Error") : level === "WARNING" && badge("warn", "Warning"));

/** @param {string[]} tags */
export const tagList = (tags) =>
  tags.length > 0 &&
  h(
    "div",
    { class: "tags" },
    tags.map((tag) => h("bdi", { title: tag }, tag)),
  );

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {"primary" | "danger"} [kind]
 */
export const button = (label, onclick, kind) => h("button", { type: "button", class: kind, onclick }, label);

/** @param {Child[]} children */
export const actions = (...children) => h("div", { class: "actions" }, children);

/** @param {Child[]} children */
export const note = (...children) => h("p", { class: "note" }, children);

/** @param {string} text */
export const errorText = (text) => h("pre", { class: "error" }, text);

/**
 * @param {"h1" | "h2"} level
 * @param {string} title
 * @param {Child} about
 * @param {Child[]} controls
 */
export function heading(level, title, about, ...controls) {
  return h("div", { class: "heading", "data-key": title }, h("div", {}, h(level, {}, title), about && note(about)), actions(...controls));
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {Child[]} children
 */
export function notice(tone, title, ...children) {
  return h("section", { class: `notice ${tone}`, "data-key": tone }, h("h2", {}, title), children);
}

/**
 * @param {string} title
 * @param {string} text
 */
export const empty = (title, text) => h("div", { class: "card empty" }, h("h2", {}, title), note(text));

/**
 * A name over its id.
 * @param {string} name
 * @param {string} id
 */
export const named = (name, id) => h("div", {}, h("bdi", { class: "name" }, name), h("code", { class: "id" }, id));

/**
 * @param {number} value
 * @param {number} max
 * @param {string} label
 */
export const bar = (value, max, label) => h("progress", { value, max: max || 1, "aria-label": label });

/**
 * On a narrow screen each row becomes a block, with the titles beside its cells.
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} key
 * @param {[title: string, cell: (row: T) => Child | Child[], kind?: "number" | "wide"][]} columns
 */
export function table(rows, key, columns) {
  const titles = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  /** @param {T} row */
  const cells = (row) => columns.map(([title, cell, kind]) => h("td", { class: kind, "data-title": title }, cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": key(row) }, cells(row)));
  return h("div", { class: "card rows" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, body)));
}
