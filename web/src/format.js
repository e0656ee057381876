// Times are in UTC, as in the journal and on the command line.

const DAY = new Intl.DateTimeFormat("en", { timeZone: "UTC", month: "short", day: "numeric" });

/** @param {number} time */
export const day = (time) => DAY.format(time);

/** @param {number} time */
export const clock = (time) => new Date(time).toISOString().slice(11, 19);

/** @param {number} time */
export const moment = (time) => `${day(time)}, ${clock(time)}`;

/** @param {number} amount */
export function dollars(amount) {
  const digits = amount !== 0 && Math.abs(amount) < 1 ? 3 : 2;
  return amount.toLocaleString("en", { style: "currency", currency: "USD", minimumFractionDigits: digits });
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {import("./api.js").Place} place */
export const position = (place) => (place.journal ? `${place.journal}:${place.position}` : `${place.position}`);
