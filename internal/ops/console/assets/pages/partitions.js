// How the processor's work is spread.

/** @import { Page } from "../types.js" */
import { call } from "../api.js";
import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { amount, counted, exact } from "../format.js";
import { badge, bar, button, heading, table } from "../parts.js";

/** @type {Page} */
export const partitions = {
  path: "partitions",
  title: "Partitions",
  render({ partitions: all, layout }) {
    const most = Math.max(...all.map((p) => p.lagRecords));
    /** @param {string} lane */
    const laneTable = (lane) =>
      table(
        all.filter((p) => p.lane === lane).sort((a, b) => a.partition - b.partition),
        (p) => String(p.partition),
        [
          ["Partition", (p) => exact(p.partition)],
          ["Processor", (p) => (p.owner ? h("code", {}, p.owner) : badge("bad", "No process"))],
          ["Arriving/s", (p) => amount(p.recordsPerSecond), "number"],
          ["Waiting", (p) => exact(p.lagRecords), "number"],
          ["", (p) => bar(p.lagRecords, most, "Waiting, against the fullest partition"), "wide"],
        ],
      );
    return [
      heading(
        "h1",
        "Partitions",
        `Keys are spread over ${counted(layout, "partition")}, so that many processors can share the work.`,
        button("Add partitions", () => grow(layout)),
      ),
      heading("h2", "Main lane", false),
      laneTable("main"),
      heading("h2", "Overflow lane", "Noisy tenants, giant traces and replays."),
      laneTable("overflow"),
    ];
  },
};

/** @param {number} layout */
function grow(layout) {
  ask({
    title: "Add partitions",
    body: [
      h("p", {}, `There are ${layout} now. Traffic goes on while they grow. This cannot be undone: Kafka never removes a partition.`),
      field("Partitions in all", { name: "count", type: "number", min: layout + 1, required: true }),
    ],
    confirm: "Grow",
    danger: true,
    run: ({ count }) => call("partitions", { count: Number(count) }).then(() => `There are ${count} partitions now.`),
  });
}
