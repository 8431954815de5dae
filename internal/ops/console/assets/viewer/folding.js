// Decides which messages of a conversation are in view.

/** @import { Message } from "./messages.js" */

/** @typedef {{kind: "shown" | "repeated" | "earlier", messages: Message[]}} Run */

const newestShown = 3;
const mostRuns = 6;

/**
 * Ids are left out, and each block counts alone, because frameworks renumber and regroup what they send back.
 * @param {Message} message
 */
const fingerprints = ({ role, blocks }) =>
  blocks.map(({ kind, name, value }) => JSON.stringify([role, kind, kind === "call" ? name : "", value]));

/**
 * Cuts a conversation into runs of messages: those that the call before had too, the newest of the others, and the rest.
 * The last message is always shown.
 * @param {Message[]} messages
 * @param {Message[]} before the input and output of the call before
 */
export function fold(messages, before) {
  /** @type {Map<string, number>} */
  const unmatched = new Map();
  for (const print of before.flatMap(fingerprints)) unmatched.set(print, (unmatched.get(print) ?? 0) + 1);
  // Each earlier block excuses one block, so that a second "yes" is new.
  const repeats = messages.map((message, i) => {
    const prints = fingerprints(message);
    const isRepeat = i < messages.length - 1 && prints.length > 0 && prints.every((print) => unmatched.get(print));
    if (isRepeat) for (const print of prints) unmatched.set(print, (unmatched.get(print) ?? 0) - 1);
    return isRepeat;
  });

  const fresh = messages.flatMap((_, i) => (repeats[i] ? [] : [i]));
  // A fold takes as much room as a short message, so one message is not worth it.
  const firstShown = fresh.length > newestShown + 1 ? fresh[fresh.length - newestShown] : 0;
  /** @type {Run[]} */
  const runs = [];
  messages.forEach((message, i) => {
    const kind = repeats[i] ? "repeated" : i < firstShown ? "earlier" : "shown";
    if (runs.at(-1)?.kind !== kind) runs.push({ kind, messages: [] });
    runs.at(-1)?.messages.push(message);
  });
  if (runs.length > mostRuns) {
    runs.unshift({ kind: "earlier", messages: runs.splice(0, runs.length - mostRuns + 1).flatMap((run) => run.messages) });
  }
  return runs;
}
