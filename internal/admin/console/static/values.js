// The editor of properties, of a map's entries and of a stream's items. Each value is a TypedValue of the API.

import { reason } from './api.js';
import { fromBase64, fromHex, toBase64, toHex } from './binary.js';
import { menu } from './dialog.js';
import { button, h } from './dom.js';
import { literal } from './format.js';

export const propertyTypes = ['string', 'boolean', 'int', 'long', 'double', 'float', 'short', 'byte'];
export const entryTypes = [...propertyTypes, 'char', 'bytes', 'null'];

/**
 * unlessChanged returns a reader that gives the original while its controls are as they began. A control
 * cannot hold every string, since it changes line ends for one, and what was not edited must not change.
 * @type {<T>(controls: { value: string }[], original: T, read: () => T) => () => T}
 */
export function unlessChanged(controls, original, read) {
  const began = controls.map(control => control.value);
  return () => (controls.every((control, i) => control.value === began[i]) ? original : read());
}

/**
 * textOf shows a string that may have lone surrogates.
 * @param {unknown} value
 */
export function textOf(value) {
  if (value == null || typeof value === 'string') return value ?? '';
  const { string } = /** @type {{ string: (string | number)[] }} */ (value);
  return string.map(part => (typeof part === 'number' ? '\ufffd' : part)).join('');
}

/** @type {(value: unknown) => [type: string, text: string]} */
function toText(value) {
  if (value == null) return ['null', ''];
  if (typeof value !== 'object') return [typeof value, String(value)];
  const [[type, inner]] = Object.entries(value);
  if (type === 'string') return [type, textOf(value)];
  if (type === 'bytes') return [type, toHex(fromBase64(inner))];
  return [type, typeof inner === 'object' ? literal(inner) : String(inner)];
}

/**
 * fromText leaves it to the broker to check a number.
 * @type {(type: string, text: string) => unknown}
 */
function fromText(type, text) {
  switch (type) {
    case 'string':
      return text;
    case 'null':
      return null;
    case 'boolean':
      if (!/^(true|false)$/i.test(text.trim())) throw new Error('A boolean is true or false.');
      return text.trim().toLowerCase() === 'true';
    case 'char':
      return { char: text };
    case 'bytes':
      return { bytes: toBase64(fromHex(text)) };
    case 'map':
    case 'list':
      return { [type]: JSON.parse(text) };
  }
  return { [type]: text.trim() };
}

/**
 * valueEditor has a row for each value. Without isNamed, read gives each its number as its name.
 * @param {{ noun: string, types: string[], isNamed: boolean }} kind
 * @param {[string, unknown][]} entries
 */
export function valueEditor({ noun, types, isNamed }, entries) {
  /** @type {Set<{ name: () => string, value: () => unknown, isBlank: () => boolean }>} */
  const rows = new Set();
  const list = h('div', { class: 'fields' });

  /** @type {(given: string, value: unknown) => HTMLInputElement} */
  function add(given, value) {
    const [ownType, text] = toText(value);
    const name = h('input', { value: given, placeholder: 'Name', 'aria-label': `Name of the ${noun}`, hidden: !isNamed, spellcheck: 'false' });
    const type = menu(null, Object.fromEntries([...types, ownType].map(each => [each, each])), ownType);
    type.ariaLabel = `Type of the ${noun}`;
    const content = h('input', { value: text, 'aria-label': `Value of the ${noun}`, spellcheck: 'false' });
    type.onchange = () => {
      content.placeholder = { bytes: 'In hex', boolean: 'true or false', null: '' }[type.value] ?? 'Value';
    };
    content.placeholder = 'Value';
    const row = {
      name: unlessChanged([name], given, () => name.value.trim()),
      value: unlessChanged([type, content], value, () => fromText(type.value, content.value)),
      isBlank: () => isNamed && given === '' && name.value === '' && content.value === '',
    };
    const remove = button('Remove', () => {
      rows.delete(row);
      remove.parentElement?.remove();
    });
    rows.add(row);
    list.append(h('div', { class: 'entry' }, name, type, content, remove));
    return isNamed ? name : content;
  }

  function read() {
    /** @type {Map<string, unknown>} */
    const values = new Map();
    for (const row of [...rows].filter(each => !each.isBlank())) {
      const name = isNamed ? row.name() : String(values.size + 1);
      if (name === '') throw new Error(`Each ${noun} needs a name.`);
      if (values.has(name)) throw new Error(`The ${noun} ${name} is given twice.`);
      try {
        values.set(name, row.value());
      } catch (error) {
        throw new Error(`The ${noun} ${name}: ${reason(error)}`);
      }
    }
    return values;
  }

  for (const [name, value] of entries) add(name, value);
  return {
    node: h(
      'div',
      { class: 'fields' },
      list,
      h(
        'div',
        null,
        button(`Add ${noun}`, () => add('', '').focus()),
      ),
    ),
    read,
  };
}
