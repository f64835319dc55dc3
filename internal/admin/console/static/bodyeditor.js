// The editor of a body of any kind, as the API's WholeMessage has it.

import { fromBase64, fromHex, readableText, toBase64, toHex } from './binary.js';
import { field, menu, paragraphs } from './dialog.js';
import { h } from './dom.js';
import { readText } from './files.js';
import { entryTypes, textOf, unlessChanged, valueEditor } from './values.js';

/** @typedef {{ node: Node, read: () => unknown }} Editor Its read may give a promise. */

// A browser cannot edit more than this with ease. Such a body stays as it is, unless a file replaces it.
const maxEditedLength = 1 << 20;
const maxEditedValues = 1000;

const tooLarge = () => paragraphs('The body is too large to edit here. It stays as it is, unless you replace it.');

/**
 * withFile lets a file take the place of what is typed.
 * @type {(typed: import('./dom.js').Content, read: () => unknown, readFile: (file: File) => Promise<unknown>) => Editor}
 */
function withFile(typed, read, readFile) {
  const controls = h('div', { class: 'fields' }, typed);
  const file = h('input', { type: 'file' });
  file.onchange = () => {
    controls.hidden = Boolean(file.files?.length);
  };
  return {
    node: h('div', { class: 'fields' }, controls, field('Or from a file', file)),
    read: () => (file.files?.[0] ? readFile(file.files[0]) : read()),
  };
}

/** @type {(body: unknown) => Editor} */
function textEditor(body) {
  const original = textOf(body);
  if (original.length > maxEditedLength) return withFile(tooLarge(), () => body, readText);
  const area = h('textarea', { name: 'text', rows: 8, 'aria-label': 'Text', spellcheck: 'false', autofocus: true });
  area.value = original;
  const hasOnlyCRLF = original.includes('\r\n') && !/(?<!\r)\n/.test(original);
  const read = unlessChanged([area], body, () => (hasOnlyCRLF ? area.value.replaceAll('\n', '\r\n') : area.value));
  return withFile(area, read, readText);
}

/** @type {(body: unknown) => Editor} */
function bytesEditor(body) {
  /** @param {File} file */
  const readFile = async file => toBase64(new Uint8Array(await file.arrayBuffer()));
  if (textOf(body).length > maxEditedLength / 4) return withFile(tooLarge(), () => body, readFile);
  const original = fromBase64(textOf(body));
  const area = h('textarea', { name: 'bytes', rows: 8, 'aria-label': 'Bytes', spellcheck: 'false' });
  area.value = readableText(original) ?? '';
  const survivesAsText = toBase64(new TextEncoder().encode(area.value)) === textOf(body);
  if (!survivesAsText) area.value = toHex(original);
  const encoding = menu('encoding', { text: 'Text, in UTF-8', hex: 'Hex', base64: 'Base64' }, survivesAsText ? 'text' : 'hex');
  const read = unlessChanged([area, encoding], body, () => {
    if (encoding.value === 'base64') return area.value.replace(/\s/g, '');
    return toBase64(encoding.value === 'hex' ? fromHex(area.value) : new TextEncoder().encode(area.value));
  });
  return withFile([field('Written as', encoding), area], read, readFile);
}

/** @type {(body: unknown, isMap: boolean) => Editor} */
function valuesEditor(body, isMap) {
  const entries = Object.entries(body ?? {});
  if (entries.length > maxEditedValues) return { node: h('div', null, tooLarge()), read: () => body };
  const { node, read } = valueEditor({ noun: isMap ? 'entry' : 'item', types: entryTypes, isNamed: isMap }, entries);
  return { node, read: () => (isMap ? Object.fromEntries(read()) : [...read().values()]) };
}

/** @type {(body: unknown) => Editor} */
function blobEditor(body) {
  const blob = /** @type {{ url?: string }} */ (body ?? {});
  const url = h('input', { name: 'url', value: textOf(blob.url) });
  return { node: field("The blob's URL", url), read: unlessChanged([url], body, () => ({ ...blob, url: url.value })) };
}

/** @type {Record<string, [label: string, editor: (body: unknown) => Editor]>} */
const kinds = {
  text: ['Text', textEditor],
  bytes: ['Bytes', bytesEditor],
  map: ['Map', body => valuesEditor(body, true)],
  stream: ['Stream', body => valuesEditor(body, false)],
  object: ['Serialized object', bytesEditor],
  blob: ['Blob', blobEditor],
  plain: ['No body', () => ({ node: h('span'), read: () => undefined })],
};

/** @param {Partial<Api.WholeMessage>} original */
export function bodyEditor({ kind: ownKind = 'text', body, raw_body, compressed }) {
  const kind = menu('kind', Object.fromEntries(Object.entries(kinds).map(([name, [label]]) => [name, label])), ownKind);
  const unreadable = () => ({
    node: h('div', null, paragraphs('The body cannot be shown. It stays as it is, unless you choose another kind.')),
    read: () => undefined,
  });
  // Each kind keeps what was typed in it.
  /** @type {Record<string, Editor>} */
  const editors = { [ownKind]: raw_body ? unreadable() : kinds[ownKind][1](body) };
  const shown = h('div', null, editors[ownKind].node);
  kind.onchange = () => {
    editors[kind.value] ??= kinds[kind.value][1](undefined);
    shown.replaceChildren(editors[kind.value].node);
  };
  return {
    node: h('div', { class: 'fields' }, field('Body', kind), shown),
    read: async () => ({
      kind: kind.value,
      body: await editors[kind.value].read(),
      raw_body: kind.value === ownKind ? raw_body : undefined,
      compressed: kind.value === ownKind ? compressed : undefined,
    }),
  };
}
