// The times that bound a search of history. The operator types how long ago, or a time of the browser's zone.

import { milliseconds, time } from './format.js';

export const momentHint = 'Such as 2h, or 2030-12-31 09:30';

/** @param {string} text */
const isDate = text => /^\d{4}-/.test(text);

/**
 * keptMoment is what was typed, in a form that means the same in every time zone.
 * @param {string} typed
 */
export function keptMoment(typed) {
  const text = typed.trim();
  if (!isDate(text)) return text;
  const at = new Date(/^[\d-]+$/.test(text) ? `${text}T00:00` : text.replace(' ', 'T')); // a date alone would be read as UTC
  if (Number.isNaN(at.getTime())) throw new Error(`${text} is no time. Write one such as 2030-12-31 09:30.`);
  return at.toISOString();
}

/** @param {string} kept */
export const shownMoment = kept => (isDate(kept) ? time(kept) : kept);

/**
 * apiMoment leaves "how long ago" to the broker's clock.
 * @param {string} kept
 */
export function apiMoment(kept) {
  if (!kept) return undefined;
  return isDate(kept) ? kept : `${milliseconds(kept)}ms`;
}
