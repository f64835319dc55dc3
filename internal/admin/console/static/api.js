// Requests to /api/v1. A caller states the type of the answer, which is one of openapi.yaml's schemas.

import { literal } from './format.js';
import { fetchInSession, saveAs, showCaller } from './signin.js';

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * path escapes what is put into it: path`queues/${name}`.
 * @type {(parts: TemplateStringsArray, ...values: string[]) => string}
 */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/**
 * listedName is a queue's or topic's own name as the API lists it: with its prefix if it would otherwise address something else.
 * @type {(kind: string, name: string) => string}
 */
export const listedName = (kind, name) => (/^(temp-)?(queue|topic):\/\/|^(\.\.?|\/)$/.test(name) ? `${kind}://${name}` : name);

/** A Refusal is an answer of the broker that is no success. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {Api.Problem} problem
   */
  constructor(status, problem) {
    super(problem.error);
    this.status = status;
    this.column = problem.column;
  }
}

/** @param {unknown} error */
export const reason = error => (error instanceof Error ? error.message : String(error));

/**
 * exactly keeps the digits of a long that a JavaScript number would round. An older browser does not pass them on.
 * @type {(key: string, value: unknown, context?: { source: string }) => unknown}
 */
function exactly(_, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  if (!context) return `about ${value}`;
  return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

/**
 * encode makes a query string of the parameters that have a value.
 * @param {Query} query
 */
export function encode(query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== '');
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/** @type {(where: string, query?: Query) => string} */
function address(where, query = {}) {
  // Not the page's own address, which may hold a login that fetch would refuse.
  const url = new URL(`api/v1/${where}`, location.origin + location.pathname);
  if (!url.pathname.endsWith(where)) throw new Error('A browser cannot address that name. Use the amqd command.');
  url.search = encode(query);
  return url.href;
}

/** @type {<T>(method: string, where: string, options: { query?: Query, body?: object | string, signal?: AbortSignal | null }) => Promise<T>} */
async function request(method, where, { query, body, signal }) {
  const url = address(where, query);
  let response;
  let answer;
  try {
    response = await fetchInSession(url, { method, signal, body: typeof body === 'object' ? literal(body) : body });
    answer = JSON.parse((await response.text()) || 'null', exactly);
  } catch (error) {
    throw new Error(`The broker does not answer (${reason(error)}).${method === 'GET' ? '' : ' It may or may not have done this.'}`);
  }
  if (!response.ok) throw new Refusal(response.status, answer ?? { error: `The answer is HTTP ${response.status}.` });
  return answer;
}

/** session has the latest answer to GET /broker. No page opens before the first, and its counts are there while it is active. */
export const session = { broker: /** @type {Required<Api.Broker>} */ ({}) };
export const isAdmin = () => session.broker.caller.admin;

// A connection that has died in silence must not end the refreshes for good.
const patience = 30_000;

/**
 * askNode is get for what a node answers with no active broker too.
 * @type {<T>(where: string) => Promise<T>}
 */
export const askNode = where => request('GET', where, { signal: AbortSignal.timeout(patience) });

export async function renewSession() {
  session.broker = await askNode('broker');
  showCaller(session.broker.caller);
}

/** @type {<T>(where: string, query?: Query, signal?: AbortSignal | null) => Promise<T>} */
export async function get(where, query, signal = AbortSignal.timeout(patience)) {
  if (!session.broker.active) throw new Error('This node has no active broker: it is starting, stopping, standing by, or without a leader.');
  return request('GET', where, { query, signal });
}

/**
 * search is get for what may have to read a whole queue.
 * @type {<T>(where: string, query?: Query, signal?: AbortSignal) => Promise<T>}
 */
export const search = (where, query, signal) => get(where, query, signal ?? null);

/**
 * find is get, but resolves to null if there is no such thing.
 * @type {<T>(where: string, query?: Query, signal?: null) => Promise<T | null>}
 */
export async function find(where, query, signal) {
  try {
    return await get(where, query, signal);
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return null;
    throw error;
  }
}

/**
 * change makes one, and has the page refreshed. A body that is a string is sent as it is.
 * @type {<T>(method: string, where: string, body?: object | string, query?: Query) => Promise<T>}
 */
export async function change(method, where, body, query) {
  try {
    return await request(method, where, { body, query });
  } finally {
    dispatchEvent(new Event('changed'));
  }
}

/**
 * download has the browser save a route's answer as a file, which it does without holding it in memory.
 * @type {(where: string, query?: Query, fileName?: string) => Promise<undefined>}
 */
export async function download(where, query, fileName = '') {
  saveAs(address(where, query), fileName);
}
