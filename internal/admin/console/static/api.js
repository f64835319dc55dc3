import { ask, toast } from './dom.js';

// path escapes what is put into it: path`queues/${name}`.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

async function request(method, where, { query = {}, body } = {}) {
  // Not the page's own address, which may hold a login that fetch would refuse.
  const url = new URL(`api/v1/${where}`, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ''));
  const response = await fetch(url, { method, body: body && JSON.stringify(body) });
  const answer = response.status === 204 ? null : await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), answer);
  return answer;
}

export const get = (where, query) => request('GET', where, { query });

// change makes one, tells what came of it, and has the page refreshed.
export async function change(method, where, body, describe) {
  toast('Working…');
  try {
    toast(describe(await request(method, where, { body })));
  } catch (error) {
    toast(error.message);
  }
  dispatchEvent(new Event('changed'));
}

export async function confirmed(question, consequence, verb, method, where) {
  if (await ask(question, consequence, verb)) await change(method, where, null, () => 'Done.');
}

// session is the latest answer to GET /broker.
export const session = { broker: null };
export const isAdmin = () => session.broker?.caller.admin ?? false;
