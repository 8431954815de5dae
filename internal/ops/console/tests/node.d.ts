// The little of Node.js that the tests use. Its whole types would clash with the browser's.

declare module "node:test" {
  export function test(name: string, run: () => void): void;
}

declare module "node:assert/strict" {
  export function deepEqual(got: unknown, want: unknown, message?: string): void;
  export function ok(value: unknown, message?: string): asserts value;
}
