const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  hourCycle: 'h23',
});

/** @param {number | string} n */
export const number = n => (typeof n === 'string' ? n : whole.format(n));
/** @param {number | null} n */
export const rate = n => (n == null ? '–' : `${(n < 100 ? fine : whole).format(n)}/s`);
/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
/** @param {string | number | undefined} text */
export const time = text => (text ? clock.format(new Date(text)) : '');

// literal is JSON, with every digit of a long.
/** @type {(value: unknown, indent?: number) => string} */
export const literal = (value, indent) => JSON.stringify(value, (_, each) => (typeof each === 'bigint' ? JSON.rawJSON(String(each)) : each), indent);

/** @param {number} amount */
export function bytes(amount) {
  const n = Number(amount);
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${fine.format(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {string | undefined} text */
export function age(text) {
  if (!text) return '';
  const seconds = Math.max((Date.now() - Date.parse(text)) / 1000, 0);
  const [unit, size] = Object.entries({ day: 86400, hour: 3600, minute: 60 }).find(([, size]) => seconds >= 2 * size) ?? ['second', 1];
  return count(Math.floor(seconds / size), unit);
}
