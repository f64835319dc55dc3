// The session's token, the sign-in page and the sign-out.
//
// The sign-in page covers the console and does not replace it, so the address and all typed text are there afterwards.

import { button, element, fill, h } from './dom.js';

// Storage is private to a host and port. A proxy may serve several brokers there, under different paths.
const root = new URL('.', location.origin + location.pathname);
const storageKey = `amqd-session ${root.pathname}`;

// A browser that blocks sites' data throws at any use of storage. The session then lasts as long as the page.
/** @param {(storage: Storage) => string | null | void} use */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

let token = withStorage(storage => storage.getItem(storageKey)) || '';
/** @type {HTMLDialogElement | null} */
let signInPage = null;
/** @type {string | null | undefined} */
let shownUser; // whose data the page holds; null after a sign-out

/** @param {string} text */
const sentence = text => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;

/**
 * fetchInSession is fetch with the token. If the broker wants a login, it opens the sign-in page, and the request is not repeated.
 * @type {(url: string | URL, options: RequestInit) => Promise<Response>}
 */
export async function fetchInSession(url, options) {
  if (signInPage) return Response.json({ error: 'You were not signed in. Try again.' }, { status: 401 });
  const sent = token;
  const response = await fetch(url, { ...options, headers: { ...options.headers, 'Amqd-Session': sent } });
  if (response.status === 401 && sent === token) {
    /** @type {Api.Problem} */
    const { error } = await response.clone().json();
    withStorage(storage => (storage.getItem(storageKey) === sent ? storage.removeItem(storageKey) : null));
    askToSignIn(error === 'a login is needed' ? '' : sentence(error));
  }
  return response;
}

/**
 * saveAs has the browser save an answer as it arrives. A link cannot have a header, and a URL gets into logs, so the token goes in a form.
 * @type {(url: string, fileName: string) => void}
 */
export function saveAs(url, fileName) {
  if (!token) {
    h('a', { href: url, download: fileName }).click();
    return;
  }
  const fields = { session: token, name: fileName, route: url.slice(new URL('api/v1', root).href.length) };
  const form = h(
    'form',
    { method: 'post', action: 'api/v1/download', target: '_blank', hidden: true },
    Object.entries(fields).map(([name, value]) => h('input', { type: 'hidden', name, value })),
  );
  document.body.append(form);
  form.submit();
  form.remove();
}

/** @type {(route: string, body?: Api.SignIn) => Promise<Response>} */
async function post(route, body) {
  const options = { method: 'POST', headers: { 'Amqd-Session': token }, body: JSON.stringify(body), signal: AbortSignal.timeout(60_000) };
  const response = await fetch(new URL(`api/v1/${route}`, root), options).catch(() => null);
  if (response?.ok) return response;
  const problem = await response?.json().catch(() => null);
  throw new Error(sentence(problem?.error ?? 'the broker does not answer'));
}

/** @param {string} notice says why, unless this is the first time. */
function askToSignIn(notice) {
  if (signInPage) return;
  const user = h('input', { name: 'user', autocomplete: 'username', autocapitalize: 'none', spellcheck: 'false', value: shownUser });
  const password = h('input', { name: 'password', type: 'password', autocomplete: 'current-password' });
  const problem = h('p', { class: 'error', role: 'alert' });
  const submit = h('button', { class: 'primary' }, 'Sign in');
  const form = h(
    'form',
    { class: 'card', method: 'dialog' },
    h(
      'header',
      null,
      h('img', { src: 'icon.svg', alt: '', width: 36, height: 36 }),
      h('h1', null, 'Sign in to amqd'),
      h('p', { class: 'dim' }, location.host),
    ),
    notice &&
      h('p', { class: 'notice', role: 'status' }, notice, shownUser && ` If you sign in as ${shownUser}, the page will still have what you typed.`),
    h('label', null, 'User', user),
    h('label', null, 'Password', password),
    problem,
    submit,
  );
  form.addEventListener('submit', async event => {
    event.preventDefault();
    submit.disabled = true;
    fill(problem);
    try {
      const response = await post('sign-in', { user: user.value, password: password.value });
      /** @type {Api.Session} */
      const session = await response.json();
      withStorage(storage => storage.setItem(storageKey, session.token));
      resume(session.token);
    } catch (error) {
      fill(problem, /** @type {Error} */ (error).message);
      password.value = '';
      password.focus();
    }
    submit.disabled = false;
  });
  // A browser that does not know closedby lets Escape close it.
  /** @type {HTMLDialogElement} */
  const page = h('dialog', { id: 'sign-in', 'aria-label': 'Sign in', closedby: 'none', close: () => page.isConnected && page.showModal() }, form);
  (shownUser ? password : user).autofocus = true;
  signInPage = page;
  document.body.append(page);
  page.showModal();
}

/** @param {string} next */
function resume(next) {
  token = next;
  signInPage?.close(); // which gives the focus back
  signInPage?.remove();
  signInPage = null;
  element('#alert').hidden = true; // it asks for the sign-in
  dispatchEvent(new Event('changed'));
}

async function signOut() {
  const ended = post('sign-out');
  token = '';
  withStorage(storage => storage.setItem(storageKey, ''));
  try {
    await ended;
    location.reload();
  } catch {
    shownUser = null;
    element('main').replaceChildren();
    askToSignIn('This browser has forgotten the session. The broker could not be told, and will end it within 30 minutes.');
  }
}

const signOutButton = button('Sign out', signOut, 'sign-out');

/**
 * showCaller offers the sign-out to one who has signed in. Another user gets a fresh page, with nothing of the last one's.
 * @param {Api.Caller} caller
 */
export function showCaller({ user, signed_in: signedIn }) {
  if (shownUser !== undefined && shownUser !== '' && shownUser !== user) location.reload();
  shownUser = user;
  if (!signedIn) signOutButton.remove();
  else if (!signOutButton.isConnected) element('#status').after(signOutButton);
}

// Tabs share a sign-in and a sign-out. One that has only found the session ended removes the token, and leaves the others to learn why.
addEventListener('storage', ({ key, newValue }) => {
  if (key !== storageKey || newValue === null) return;
  if (newValue) resume(newValue);
  else location.reload();
});
