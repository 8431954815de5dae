// Lets tests/frameworks read stored inputs and outputs as the viewer does.

import { conversationOf } from "../assets/viewer/messages.js";
import { readable } from "../assets/viewer/text.js";

/**
 * Returns a line for each block of a field, or one line "none: …" if it holds no conversation.
 * @param {string} text
 * @param {"user" | "assistant"} speaker
 */
export function lines(text, speaker) {
  const messages = conversationOf(text, speaker)?.messages;
  if (!messages) return [`none: ${readable(text)}`];
  return messages.flatMap(({ role, blocks }) => blocks.map((b) => `${role} ${b.kind}: ${b.name ?? ""} ${readable(b.value)}`));
}
