// The schemas of openapi.yaml, as Api.Destination and so on. `make lint-console` writes openapi.d.ts.
export * from './openapi.js';
export as namespace Api;
