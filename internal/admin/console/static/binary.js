// Bytes as base64, hex and text.

/** @param {string} text */
export const fromBase64 = text => Uint8Array.from(atob(text), character => character.charCodeAt(0));

/** @param {Uint8Array} bytes */
export const toBase64 = bytes => btoa(Array.from(bytes, byte => String.fromCharCode(byte)).join(''));

/** @param {Uint8Array} bytes */
export const toHex = bytes => Array.from(bytes, byte => byte.toString(16).padStart(2, '0')).join(' ');

/** @param {string} text */
export function fromHex(text) {
  const digits = text.replace(/\s/g, '');
  if (/[^\da-f]/i.test(digits) || digits.length % 2 > 0) throw new Error('Hex needs two digits, from 0 to f, for each byte.');
  return Uint8Array.from(digits.match(/../g) ?? [], pair => Number.parseInt(pair, 16));
}

/**
 * hexDump has 16 bytes on a line, between their offset and their ASCII.
 * @param {Uint8Array} bytes
 */
export function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const line = bytes.subarray(at, at + 16);
    lines.push(`${at.toString(16).padStart(8, '0')}  ${toHex(line).padEnd(47)}  ${String.fromCharCode(...line).replace(/[^ -~]/g, '.')}`);
  }
  return lines.join('\n');
}

/**
 * readableText returns null unless the bytes are UTF-8 without control characters. They may end within a character.
 * @param {Uint8Array} bytes
 */
export function readableText(bytes) {
  const text = new TextDecoder().decode(bytes, { stream: true });
  return /[^\P{Cc}\s]|\ufffd/u.test(text) ? null : text;
}
