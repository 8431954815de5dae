// Resetting a connector's offsets: first the target, then the plan.

/** @import { Offset, Plan } from "../types.js" */
/** @import { Question } from "../dialog.js" */
import { call } from "../api.js";
import { ask, choice, field } from "../dialog.js";
import { h } from "../dom.js";
import { counted, exact } from "../format.js";
import { note, table } from "../parts.js";

export const timeHint = "A time such as 2025-01-31T09:30:00Z, a date, now, or how long ago, such as 2h.";

/** @type {Record<string, () => HTMLElement | string>} */
const inputs = {
  datetime: () => field("Time", { name: "value", required: true }, timeHint),
  earliest: () => "",
  offset: () => field("Offset", { name: "value", type: "number", min: 0, required: true }, "The same in each partition."),
  shift: () => field("Records", { name: "value", type: "number", required: true }, "In each partition. A negative number goes back."),
};

/**
 * @param {string} name
 * @param {Offset[]} offsets
 */
export function resetOffsets(name, offsets) {
  const input = h("div", {}, inputs.datetime());
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => input.replaceChildren(inputs[target.value]());
  const topics = [...new Set(offsets.map((offset) => offset.topic))];
  ask({
    title: `Reset the offsets of ${name}`,
    body: [
      note("Nothing changes until you have seen the plan."),
      choice("Move", { name: "to", onchange }, [
        ["datetime", "To a time"],
        ["earliest", "To the earliest record"],
        ["offset", "To an offset"],
        ["shift", "By a number of records"],
      ]),
      input,
      topics.length > 1 &&
        choice("Topic", { name: "topic" }, [["", "All"], ...topics.map((t) => /** @type {[string, string]} */ ([t, t]))]),
    ],
    confirm: "Show the plan",
    run: async (target) => review(name, await call(`connectors/${name}/plan`, target)),
  });
}

/**
 * @param {string} name
 * @param {Plan} plan
 * @returns {Question}
 */
function review(name, plan) {
  const moves = plan.moves.filter((move) => move.to !== move.from);
  if (moves.length === 0) throw new Error(["That would move no offset.", ...plan.warnings].join(" "));
  return {
    title: `Plan for ${name}`,
    body: [
      h(
        "p",
        {},
        `${counted(plan.repeated, "record")} will be handled again, and ${exact(plan.skipped)} skipped. The connector stops while its offsets move.`,
      ),
      ...plan.warnings.map((warning) => h("p", { class: "notice warn" }, warning)),
      table(moves, (move) => `${move.topic} ${move.partition}`, [
        ["Topic", (move) => h("code", {}, move.topic), "wide"],
        ["Partition", (move) => exact(move.partition), "number"],
        ["From", (move) => exact(move.from), "number"],
        ["To", (move) => exact(move.to), "number"],
      ]),
      plan.skipped > 0 &&
        h("label", { class: "check" }, h("input", { type: "checkbox", name: "skip", required: true }), "Give up the skipped records"),
    ],
    confirm: "Execute",
    danger: true,
    run: ({ skip }) => call(`connectors/${name}/reset`, { moves, skip: skip === "on" }).then(() => `Moved the offsets of ${name}.`),
  };
}
