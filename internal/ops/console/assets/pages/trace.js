// One trace: the tree of its spans, and what the chosen one holds. The address names the trace and that span.

/** @import { Child } from "../dom.js" */
/** @import { Outline } from "../viewer/reading.js" */
import { h, redraw } from "../dom.js";
import { exact } from "../format.js";
import { empty, heading } from "../parts.js";
import { details } from "../viewer/details.js";
import { Reading } from "../viewer/reading.js";
import { Waterfall } from "../viewer/waterfall.js";

/** @type {{reading: Reading, waterfall: Waterfall} | undefined} */
let open;

/**
 * @param {string} project
 * @param {URLSearchParams} wish
 */
function opened(project, wish) {
  const id = wish.get("trace") ?? "";
  if (open?.reading.project === project && open.reading.id === id) return open;
  closeTrace();
  open = { reading: new Reading(project, id), waterfall: new Waterfall(choose) };
  return open;
}

export function closeTrace() {
  if (open) open.reading.isClosed = true;
  open = undefined;
}

/**
 * Choosing makes no entry in the history, so Back leads to the list.
 * @param {string} id
 * @param {boolean} byHand
 */
function choose(id, byHand) {
  const wish = new URLSearchParams(location.hash.split("/")[2]);
  if (id) wish.set("span", id);
  else wish.delete("span");
  history.replaceState(null, "", `#/traces/${wish}`);
  redraw();
  // On a narrow screen the details are below the tree.
  const pane = document.querySelector(".details");
  if (byHand && pane && pane.getBoundingClientRect().top > innerHeight / 2)
    scrollBy({ top: pane.getBoundingClientRect().top - innerHeight / 4 });
}

/**
 * @param {string} project
 * @param {URLSearchParams} wish
 */
export function traceFeeds(project, wish) {
  const { reading } = opened(project, wish);
  return reading.outline.value ? [reading.outline, reading.chosen(wish.get("span") ?? "")] : [reading.outline];
}

/** @param {Outline} outline */
function progress({ trace, loaded, isWhole }) {
  if (!isWhole) return `Loading: ${exact(loaded)} of ${exact(trace.spans)} spans.`;
  return loaded < trace.spans ? `The tree has the first ${exact(loaded)} of ${exact(trace.spans)} spans.` : "";
}

/**
 * @param {string} project
 * @param {URLSearchParams} wish
 * @param {string} back
 * @returns {Child[]}
 */
export function traceView(project, wish, back) {
  const { reading, waterfall } = opened(project, wish);
  const outline = reading.outline.value;
  const list = h("a", { class: "button", href: back }, "All traces");
  if (outline === undefined) return [heading("h1", "Trace", !reading.outline.error && "Loading…", list)];
  if (outline === null) {
    return [
      heading("h1", "Trace", h("code", {}, reading.id), list),
      empty("No such trace", "It is shown as soon as it is stored, unless it was deleted."),
    ];
  }
  const { trace, tree } = outline;
  const span = wish.get("span") ?? "";
  return [
    heading("h1", trace.name || "Unnamed", h("code", {}, trace.id), list),
    h(
      "div",
      { class: "trace", "data-key": "trace" },
      waterfall.render(tree, span, progress(outline)),
      details(project, trace, span, reading.chosen(span).value),
    ),
  ];
}
