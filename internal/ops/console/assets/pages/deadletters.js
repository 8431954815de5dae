// What could not be stored, and why.

/** @import { Letter, Overview, Page } from "../types.js" */
import { call, Feed } from "../api.js";
import { ask, choice } from "../dialog.js";
import { h } from "../dom.js";
import { counted, exact, moment } from "../format.js";
import { actions, button, empty, errorText, heading, named, note, table } from "../parts.js";

let stage = "";

/** @type {Feed<{letters: Letter[], total: number, stage: string}>} */
const listed = new Feed(9900, () => call(`dead-letters?${new URLSearchParams({ stage })}`));

/** @param {Overview} overview */
export const openLetters = (overview) => Object.values(overview.deadLetters).reduce((a, b) => a + b, 0);

/** @type {Page} */
export const deadLetters = {
  path: "dead-letters",
  title: "Dead letters",
  count: openLetters,
  feeds: () => [listed],
  render(overview) {
    const about = "What a stage could not store is set aside with a copy of its events, so that the rest goes on.";
    if (!listed.value) return [heading("h1", "Dead letters", about)];
    const { letters, total } = listed.value;
    /** @param {{target: HTMLSelectElement}} event */
    const onchange = ({ target }) => {
      stage = target.value;
      listed.refresh();
    };
    /** @type {[string, string][]} */
    const stages = Object.entries(overview.deadLetters).flatMap(([name, n]) =>
      n > 0 || name === stage ? [[name, `${name} (${exact(n)})`]] : [],
    );
    // Letters that arrive after the operator has looked are left alone.
    const all = { stage: listed.value.stage, from: 0, to: letters[0]?.id };
    return [
      heading(
        "h1",
        "Dead letters",
        about,
        stages.length > 0 && choice("", { "aria-label": "Stage", onchange }, [["", "All stages"], ...stages], stage),
        total > 0 && button("Replay all", () => replay(all, counted(total, "dead letter"))),
        total > 0 && button("Discard all", () => discard(all, counted(total, "dead letter")), "danger"),
      ),
      total === 0
        ? empty("No dead letters", stage ? "This stage has set nothing aside." : "Nothing is set aside.")
        : table(letters, (letter) => String(letter.id), [
            ["Letter", (l) => [h("span", { class: "name" }, `${l.id} · ${l.stage}`), h("small", {}, moment(l.at))], "wide"],
            ["Project", (l) => (l.projectId ? named(l.projectName, l.projectId) : "Unknown"), "wide"],
            [
              "Cause",
              (l) => [
                errorText(l.cause),
                l.entityId && h("small", {}, `${l.kind} `, h("bdi", {}, l.entityId), `, ${counted(l.events, "event")}`),
              ],
              "wide",
            ],
            ["", controls, "wide"],
          ]),
      total > letters.length && note(`The newest ${letters.length} of ${exact(total)} are shown. tracefold dlq list shows all.`),
    ];
  },
};

/** @param {Letter} letter */
function controls({ id }) {
  const one = { from: id, to: id };
  return actions(
    button("Replay", () => replay(one, `dead letter ${id}`)),
    button("Discard", () => discard(one, `dead letter ${id}`), "danger"),
  );
}

/**
 * @param {object} selection
 * @param {string} words
 */
function replay(selection, words) {
  ask({
    title: `Replay ${words}?`,
    body: [h("p", {}, "The events go through the processor again. Remove the cause first, or they come back under a new id.")],
    confirm: "Replay",
    async run() {
      /** @type {{resolved: number[], left: {id: number, reason: string}[]}} */
      const { resolved, left } = await call("dead-letters/replay", selection);
      const done = `Replayed ${counted(resolved.length, "dead letter")}.`;
      if (left.length === 0) return done;
      listed.refresh();
      throw new Error(`${done} Still open: ${exact(left.length)}. Letter ${left[0].id}: ${left[0].reason}.`);
    },
  });
}

/**
 * @param {object} selection
 * @param {string} words
 */
function discard(selection, words) {
  ask({
    title: `Discard ${words}?`,
    body: [h("p", {}, "The kept copies of the events are deleted, and their data stays missing from the tables. This cannot be undone.")],
    confirm: "Discard",
    danger: true,
    run: () => call("dead-letters/discard", selection).then(({ resolved }) => `Discarded ${counted(resolved.length, "dead letter")}.`),
  });
}
