// Line charts of the last hour. All share one span of time and one cursor.

/** @import { Point } from "./types.js" */
import { call, Feed } from "./api.js";
import { h, redraw, svg } from "./dom.js";
import { clock } from "./format.js";
import { heading } from "./parts.js";

/** @typedef {{title: string, format: (n: number) => string, lines: [name: string, value: (point: Point) => number][]}} Chart */

const minute = 60_000;
const spans = [5, 15, 60];
/** Points further apart than this are not joined: nothing is known of the time between them. */
const gap = 20_000;

/** @type {Feed<Point[]>} */
export const history = new Feed(4900, async (last = []) => {
  const after = last.at(-1)?.at;
  /** @type {Point[]} */
  const points = [...last, ...(await call(after ? `history?${new URLSearchParams({ after })}` : "history"))];
  const newest = Date.parse(points.at(-1)?.at ?? "");
  return points.filter((point) => newest - Date.parse(point.at) <= 60 * minute);
});

/** In minutes. Until one is chosen, it is the shortest that holds all points. */
let chosenSpan = 0;
/** @type {Point | undefined} */
let cursor;

/** @param {Point | undefined} point */
function moveCursor(point) {
  cursor = point;
  redraw();
}

/**
 * @param {string} title
 * @param {string} now by the server's clock
 * @param {Chart[]} charts
 */
export function chartSection(title, now, charts) {
  const all = history.value ?? [];
  const end = Date.parse(now);
  const span = chosenSpan || (spans.find((s) => end - Date.parse(all[0]?.at ?? now) <= s * minute) ?? 60);
  const points = all.filter((point) => end - Date.parse(point.at) <= span * minute);
  const choices = spans.map((s) => {
    const onclick = () => {
      chosenSpan = s;
      redraw();
    };
    return h("button", { type: "button", "aria-pressed": String(s === span), onclick }, s === 60 ? "1 hour" : `${s} min`);
  });
  return h(
    "section",
    { "data-key": "charts" },
    heading("h2", title, false, h("div", { class: "segments" }, choices)),
    h(
      "div",
      { class: "charts" },
      charts.map((chart) => figure(chart, points, end, span)),
    ),
  );
}

/**
 * The least round number that is not below `most`.
 * @param {number} most
 */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 2, 3, 4, 6, 8].find((n) => n * unit >= most) ?? 10);
}

/**
 * @param {Chart} chart
 * @param {Point[]} points
 * @param {number} end
 * @param {number} span
 */
function figure({ title, format, lines }, points, end, span) {
  const top = ceiling(Math.max(1, ...lines.flatMap(([, value]) => points.map(value))));
  /** @param {Point} point */
  const x = (point) => Math.min(100, 100 - (100 * (end - Date.parse(point.at))) / (span * minute));
  const paths = lines.map(([, value], line) => {
    const steps = points.map((point, i) => {
      const place = `${x(point).toFixed(2)} ${(100 - (100 * value(point)) / top).toFixed(2)}`;
      return i > 0 && Date.parse(point.at) - Date.parse(points[i - 1].at) < gap ? `L${place}` : `M${place}h0`;
    });
    return svg("path", { class: `line line-${line}`, d: steps.join("") });
  });
  const last = points.at(-1);
  const shown = cursor ?? (last && end - Date.parse(last.at) < gap ? last : undefined);
  const plot = svg(
    "svg",
    {
      viewBox: "0 0 100 100",
      preserveAspectRatio: "none",
      role: "img",
      tabindex: 0,
      "aria-label": `${title}. The arrow keys move through time.`,
      onpointermove: (/** @type {PointerEvent & {currentTarget: Element}} */ event) => {
        const box = event.currentTarget.getBoundingClientRect();
        const at = (100 * (event.clientX - box.left)) / box.width;
        moveCursor(points.find((point) => x(point) >= at) ?? last);
      },
      onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
        if (step && last) moveCursor(points[points.indexOf(cursor ?? last) + step] ?? cursor);
      },
      onpointerleave: () => moveCursor(undefined),
      onblur: () => {
        cursor = undefined;
      },
    },
    svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
    paths.reverse(),
    cursor && svg("path", { class: "cursor", d: `M${x(cursor)} 0V100` }),
  );
  const scale = [top, top / 2, 0].map((n) => h("span", {}, format(n)));
  const legend = lines.map(([name, value], line) =>
    h("li", { class: `line-${line}` }, `${name} `, h("b", {}, shown ? format(value(shown)) : "–")),
  );
  return h(
    "figure",
    { class: "card" },
    h("figcaption", {}, title, cursor && h("small", {}, clock(cursor.at))),
    h(
      "div",
      { class: "plot" },
      h("div", { class: "scale" }, scale),
      plot,
      h("div", { class: "times" }, h("span", {}, `${span} min ago`), h("span", {}, "now")),
    ),
    h("ul", { class: "legend" }, legend),
  );
}
