// path escapes what is put into it: path`queues/${name}`.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

// listedName is a queue's or topic's own name as the API lists it: with its prefix if it would otherwise address something else.
export const listedName = (kind, name) => /^(temp-)?(queue|topic):\/\/|^(\.\.?|\/)$/.test(name) ? `${kind}://${name}` : name;

// exactly keeps the digits of a long that a JavaScript number would round. An older browser does not pass them on.
function exactly(_, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  if (!context) return `about ${value}`;
  return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

async function request(method, where, { query = {}, body, signal } = {}) {
  // Not the page's own address, which may hold a login that fetch would refuse.
  const url = new URL(`api/v1/${where}`, location.origin + location.pathname);
  if (!url.pathname.endsWith(where)) throw new Error('A browser cannot address that name. Use the amqd command.');
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ''));
  let response, answer;
  try {
    response = await fetch(url, { method, signal, body: body && JSON.stringify(body) });
    answer = response.status === 204 ? null : JSON.parse(await response.text(), exactly);
  } catch (error) {
    throw new Error(`The broker does not answer (${error.message}).${method === 'GET' ? '' : ' It may or may not have done this.'}`);
  }
  if (!response.ok) throw Object.assign(new Error(answer.error), answer, { status: response.status });
  return answer;
}

// session is the latest answer to GET /broker.
export const session = { broker: null };
export const isAdmin = () => session.broker?.caller.admin ?? false;

// A connection that has died in silence must not end the refreshes for good.
const patience = 30_000;

export async function renewSession() {
  session.broker = await request('GET', 'broker', { signal: AbortSignal.timeout(patience) });
}

export async function get(where, query, signal = AbortSignal.timeout(patience)) {
  if (!session.broker.active) throw new Error('This node has no active broker: it is starting, stopping, standing by, or without a leader.');
  return request('GET', where, { query, signal });
}

// search is get for what may have to read a whole queue.
export const search = (where, query) => get(where, query, null);

// find is get, but resolves to null if there is no such thing.
export const find = where => get(where).catch(error => error.status === 404 ? null : Promise.reject(error));

// change makes one, and has the page refreshed.
export const change = (method, where, body) => request(method, where, { body }).finally(() => dispatchEvent(new Event('changed')));
