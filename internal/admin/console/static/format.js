const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });

/** @param {number | string} n */
export const number = n => (typeof n === 'string' ? n : whole.format(n));
/** @param {number | null} n */
export const rate = n => (n == null ? '–' : `${(n < 100 ? fine : whole).format(n)}/s`);
/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/**
 * time is in the browser's time zone, as 2030-12-31 23:59:59.
 * @param {string | number | undefined} moment
 */
export function time(moment) {
  if (!moment) return '';
  const t = new Date(moment);
  const [month, day, hour, minute, second] = [t.getMonth() + 1, t.getDate(), t.getHours(), t.getMinutes(), t.getSeconds()].map(n =>
    String(n).padStart(2, '0'),
  );
  return `${t.getFullYear()}-${month}-${day} ${hour}:${minute}:${second}`;
}

// literal is JSON, with every digit of a long.
/** @type {(value: unknown, indent?: number) => string} */
export const literal = (value, indent) => JSON.stringify(value, (_, each) => exact(each), indent);

/** @param {unknown} value */
function exact(value) {
  if (typeof value === 'bigint') return JSON.rawJSON(String(value));
  return Object.is(value, -0) ? JSON.rawJSON('-0') : value;
}

/** @param {number} amount */
export function bytes(amount) {
  const n = Number(amount);
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${fine.format(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Number(milliseconds) / 1000;
  if (seconds > 0 && seconds < 1) return `${number(milliseconds)} ms`;
  const [unit, size] = Object.entries({ day: 86400, hour: 3600, minute: 60 }).find(([, size]) => seconds >= 2 * size) ?? ['second', 1];
  return count(Math.floor(seconds / size), unit);
}

/** @param {string | undefined} since */
export const age = since => (since ? duration(1000 * Math.floor(Math.max(Date.now() - Date.parse(since), 0) / 1000)) : '');

// A selector that begins so reads strings as numbers. The broker puts it before each of a STOMP client's.
export const convertPrefix = 'convert_string_expressions:';

/**
 * selectorText is a selector as its client wrote it, or a text that quotes one.
 * @param {string} text
 */
export const selectorText = text => text.replaceAll(convertPrefix, '');

/**
 * causeText is a dead letter's cause without what the broker and the Java client wrap it in.
 * @param {string} cause
 */
export const causeText = cause =>
  cause
    .replace(/^java\.lang\.Throwable: /, '')
    .replace(/^Message Expired\. Expiration:.*/, 'It expired')
    .replace(/^TopicSubDiscard\. ID:.*/, 'It was discarded for a slow subscriber')
    .replace(
      /^(?:Delivery|Dispatch|listener dispatch)\[[^\]]*\] (?:to \S+ )?exceeds redelivery policy limit: ?RedeliveryPolicy \{[^}]*\}?(?:, cause:(?:null$)?)?/,
      'Out of redeliveries: ',
    )
    .replace(/^(Out of redeliveries): $/, '$1');

/**
 * milliseconds reads a duration that the operator has typed, such as 90s or 1h30m. An empty one is zero.
 * @param {string} text
 */
export function milliseconds(text) {
  /** @type {Record<string, number>} */
  const units = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
  const part = /(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)/g;
  if (text.replace(part, '').trim()) throw new Error(`${text} is no duration. Write one such as 30s, 5m, 2h or 7d.`);
  return Math.round([...text.matchAll(part)].reduce((total, [, n, unit]) => total + Number(n) * units[unit], 0));
}
