// Indenting of JSON and XML. Only white space changes, so numbers keep their digits and nothing is resolved or run.

// Beyond this depth lines are indented no further, or deep nesting would multiply the text.
const maxDepth = 30;

/** @param {number} depth */
const newLine = depth => `\n${'  '.repeat(Math.min(depth, maxDepth))}`;

/**
 * indented returns null for text that is neither.
 * @param {string} text
 */
export function indented(text) {
  const trimmed = text.trim();
  if (/^[[{]/.test(trimmed)) return indentJSON(trimmed);
  return trimmed.startsWith('<') ? indentXML(trimmed) : null;
}

/** @param {string} text */
function indentJSON(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[[\]{},:]|\s+/g, token => {
    if (token === '{' || token === '[') return token + newLine(++depth);
    if (token === '}' || token === ']') return newLine(--depth) + token;
    if (token === ',') return token + newLine(depth);
    return token === ':' ? ': ' : token.trim();
  });
}

// A comment, a CDATA section, a tag of any kind, or text.
const xmlToken = /<!--.*?-->|<!\[CDATA\[.*?\]\]>|<(?!!--|!\[)[^<>"']*(?:(?:"[^"]*"|'[^']*')[^<>"']*)*>|[^<]+/gsy;

/** @param {string} text */
function indentXML(text) {
  /** @type {string[]} */
  const open = [];
  let out = '';
  let read = 0;
  let inLine = false; // the open element has had only text so far
  for (const [token] of text.matchAll(xmlToken)) {
    read += token.length;
    const [, closes, name] = /^<(\/?)([^\s/>!?][^\s/>]*)/.exec(token) ?? [];
    if (closes) {
      if (open.pop() !== name) return null;
      out += inLine ? token : newLine(open.length) + token;
      inLine = false;
    } else if (token[0] === '<' && !token.startsWith('<![')) {
      out += newLine(open.length) + token;
      inLine = Boolean(name) && !token.endsWith('/>');
      if (inLine) open.push(name);
    } else if (token.trim()) {
      out += inLine ? token : newLine(open.length) + token.trim();
    }
  }
  return read === text.length && open.length === 0 ? out.trim() : null;
}
