const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });

export const number = n => typeof n === 'string' ? n : whole.format(n);
export const rate = n => n == null ? '–' : `${(n < 100 ? fine : whole).format(n)}/s`;
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const time = text => text ? clock.format(new Date(text)) : '';

// literal is JSON, with every digit of a long.
export const literal = (value, indent) => JSON.stringify(value, (_, each) => typeof each === 'bigint' ? JSON.rawJSON(String(each)) : each, indent);

export function bytes(amount) {
  const n = Number(amount);
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${fine.format(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function age(text) {
  if (!text) return '';
  const seconds = Math.max((Date.now() - new Date(text)) / 1000, 0);
  const [size, unit] = [[86400, 'day'], [3600, 'hour'], [60, 'minute']].find(([size]) => seconds >= 2 * size) ?? [1, 'second'];
  return count(Math.floor(seconds / size), unit);
}
