// A selector never finds a string equal to a number, and the messages of STOMP and HTTP clients often have only strings.

import { convertPrefix, literal } from './format.js';

/**
 * mismatch says which properties have kept a selector from a message that it matches once strings count as numbers.
 * @type {(selector: string, m: Api.Message) => string}
 */
export function mismatch(selector, m) {
  const names = new Set(selector.replace(/'[^']*'/g, '').match(/[\p{L}_$][\p{L}\p{N}_$]*/gu));
  const named = Object.entries(m.properties).filter(([name]) => names.has(name));
  const strings = named.filter(([, value]) => typeof value === 'string' && /^([-+]?\.?\d.*|true|false)$/i.test(value.trim()));
  const others = named.filter(([, value]) => typeof value !== 'string');
  if (strings.length > 0) {
    const found = strings.map(([name, value]) => `${name} is the string ${literal(value)}`).join(', and ');
    return `In one message ${found}. A selector does not compare a string with a number or a boolean, so a consumer with this one would miss it too.`;
  }
  const found = others.map(([name, value]) => `${name} is ${literal(value)}, which is no string`).join(', and ');
  return found ? `In one message ${found}. Leave out the quotes around its value.` : 'The selector compares a string with a number or a boolean.';
}

/** @param {string} selector */
export const converting = selector => (selector.startsWith(convertPrefix) ? selector : convertPrefix + selector);
