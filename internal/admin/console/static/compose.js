import { change, path } from './api.js';
import { actionButton, ask, field } from './dialog.js';
import { h } from './dom.js';

/** @type {(kind: string, name: string) => HTMLElement} */
export const sendButton = (kind, name) =>
  actionButton('Send', () =>
    ask(`Send a message to ${name}`, field('Text', h('textarea', { name: 'text', rows: 6 })), 'Send', async fields => {
      /** @type {Api.Sent} */
      const sent = await change('POST', path`${kind}s/${name}/messages`, fields);
      return `Sent ${sent.id}.`;
    }),
  );
