// Numbers and times, as short as they can be read.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {number} n */
export const exact = (n) => whole.format(n);

/** @param {number} n */
export function amount(n) {
  if (n >= 10_000) return compact.format(n);
  return n >= 10 ? exact(n) : String(Number(n.toFixed(1)));
}

/**
 * @param {number} n
 * @param {string} noun
 */
export const counted = (n, noun) => `${exact(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), 4);
  return `${amount(Math.round(n) / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${amount(seconds)} s`;
  if (seconds < 7200) return `${amount(seconds / 60)} min`;
  return seconds < 172_800 ? `${amount(seconds / 3600)} h` : `${amount(seconds / 86_400)} d`;
}

/** @param {string | number} at */
export const clock = (at) => `${new Date(at).toISOString().slice(11, 19)} UTC`;

/** @param {string | number} at */
export const moment = (at) => `${new Date(at).toISOString().slice(0, 10)} ${clock(at)}`;

/** @param {number} seconds */
export const latency = (seconds) => (Math.abs(seconds) < 1 ? `${exact(seconds * 1000)} ms` : duration(seconds));

const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 4 });

/** @param {number} n */
export const dollars = (n) => money.format(n).replace(/\.\d$/, "$&0");
