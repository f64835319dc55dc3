// The operator's place, which is all in the URL so that reload, Back and a shared link keep it:
// #/SECTION/SUBJECT?PARAMETERS

import { encode } from './api.js';

/** @import { Query } from './api.js' */

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // typed by hand, with a % of its own
  }
}

export function here() {
  const [page, ...query] = location.hash.slice(2).split('?');
  const [section, ...subject] = page.split('/').map(decode);
  return { page, section, subject, parameters: new URLSearchParams(query.join('?')) };
}

/** @param {string} name */
export const parameter = name => here().parameters.get(name) ?? '';

/**
 * href leads to a page, whose parts are escaped already.
 * @type {(page: string, query?: Query) => string}
 */
export const href = (page, query = {}) => `#/${[page, encode(query)].filter(Boolean).join('?')}`;

/**
 * hrefWith leads to this page with some parameters changed. An empty one is removed.
 * @param {Query} changes
 */
export const hrefWith = changes => href(here().page, { ...Object.fromEntries(here().parameters), at: '', ...changes });

/**
 * go changes parameters of this page. With replace, Back does not return to the present ones.
 * @param {Query} changes
 */
export function go(changes, { replace = false } = {}) {
  if (replace) location.replace(hrefWith(changes));
  else location.hash = hrefWith(changes);
}
