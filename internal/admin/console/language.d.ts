// What browsers have and TypeScript's library lacks: JSON with every digit of a long.
interface JSON {
  parse(text: string, reviver: (key: string, value: unknown, context?: { source: string }) => unknown): any;
  rawJSON(text: string): unknown;
}
