// Loaded by each Node.js process of a command: reports the results of node:test, and exits caused by the draft.
// `redraft.sandbox.probe` sets its environment variables and parses its events.
"use strict";
const { appendFileSync, readFileSync } = require("node:fs");
const { relative, resolve } = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");
const { inspect } = require("node:util");

const { REDRAFT_PROBE_EVENTS: eventsPath, REDRAFT_PROBE_STUB: stubMode, REDRAFT_PROBE_PARENT: parentKind } = process.env;
const draftPaths = (process.env.REDRAFT_PROBE_DRAFTS ?? "").split("\n");
const mainPath = process.argv[1] ?? "";
const isTestRunner = process.execArgv.includes("--test") && !process.env.NODE_TEST_CONTEXT;
const tests = [];
const explainedErrors = new WeakSet();

function emitEvent(...fields) {
  if (!eventsPath || parentKind === "runner" || process.permission?.has("fs.write", eventsPath) === false) return;
  appendFileSync(eventsPath, fields.map((field) => field.replace(/[\x1e\x1f]/g, "")).join("\x1f") + "\x1e");
}

function watchExits() {
  const exitProcess = process.exit;
  const isDraftProgram = draftPaths.some((path) => [path, path.replace(/\.\w+$/, "")].includes(resolve(mainPath)));
  process.exit = function exit(...parameters) {
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = Infinity;
    const stack = String(new Error().stack);
    Error.stackTraceLimit = stackTraceLimit;
    const path = draftPaths.find((draft) => [draft, pathToFileURL(draft)].some((name) => stack.includes(`${name}:`)));
    const isCheck = !parentKind || process.env.NODE_TEST_CONTEXT;
    if (path && isCheck && !isDraftProgram) emitEvent("exit", path);
    return exitProcess.apply(process, parameters);
  };
  require("node:module").syncBuiltinESMExports();
}

// Adds the source of a failed assertion to its stack, and its values if a custom message has replaced them.
function explainAssertion(error) {
  try {
    if (error.code !== "ERR_ASSERTION" || explainedErrors.has(error)) return;
    explainedErrors.add(error);
    const framePattern = /^ +at (?:.* \(|async )?((?:file:)?\/.*):(\d+):\d+\)?$/m;
    const [frame, path, lineNumber] = error.stack.match(framePattern);
    const lines = readFileSync(path.startsWith("file:") ? new URL(path) : path, "utf8").split("\n");
    let source = "";
    for (const line of lines.slice(lineNumber - 1).slice(0, 8)) {
      source += ` ${line.trim()}`;
      if (source.split("(").length <= source.split(")").length) break;
    }
    const format = (value) => inspect(value, { breakLength: Infinity, compact: true }).slice(0, 120);
    const hasValues = !error.generatedMessage && error.actual !== error.expected;
    const values = hasValues ? `\nactual: ${format(error.actual)}, expected: ${format(error.expected)}` : "";
    error.stack = error.stack.replace(frame, () => `${path.replace("file://", "")}:${lineNumber}:${source}${values}`);
  } catch {} // There is no readable source, as with `node -e`.
}

function getStatus(test) {
  if (test.skipped || test.isTodo) return draftPaths.includes(mainPath) ? "skipped_by_draft" : "skipped";
  return test.error ? "failed" : test.passed ? "passed" : "started";
}

// A reporter would replace the command's own, so the tests are observed as asynchronous resources.
function watchTests() {
  const init = (id, type, triggerId, resource) => {
    if (type === "Test" && tests.push(resource) === 1) process.env.REDRAFT_PROBE_PARENT = "runner";
  };
  require("node:async_hooks").createHook({ init, trackPromises: false }).enable();
  const getId = (test) => (test.parent ? `${getId(test.parent)}::${test.name}` : relative(".", mainPath));
  const isFiltered = (test) => test && (test.filtered || isFiltered(test.parent));
  process.on("exit", () => {
    // `node --test` counts a file that declares no test as one test.
    if (!tests.length && process.env.NODE_TEST_CONTEXT) emitEvent("script");
    for (const test of tests) {
      const status = getStatus(test);
      const isContainer = test.constructor.name === "Suite" && !status.startsWith("skipped");
      if (!test.parent || test.constructor.name === "TestHook" || isContainer || isFiltered(test)) continue;
      const error = test.error?.cause ?? test.error;
      explainAssertion(error);
      emitEvent("runner");
      emitEvent("test", getId(test), test.name, status, String(error?.stack ?? test.message ?? "").slice(0, 6000), "0");
    }
  });
}

// Exports every word of the importing file from the draft. The mode `extend` keeps what the draft defines.
function stubDraft() {
  const stub = new Proxy(function () {}, {
    get: (target, key) => (key === "then" ? undefined : key === Symbol.toPrimitive ? () => 1 : stub),
    has: () => true,
    apply: () => stub,
    construct: () => stub,
  });
  globalThis.redraftStub = stub;
  const importers = new Map();
  require("node:module").registerHooks?.({
    resolve(specifier, context, nextResolve) {
      const result = nextResolve(specifier, context);
      importers.set(result.url, context.parentURL);
      return result;
    },
    load(url, context, nextLoad) {
      const result = nextLoad(url, context);
      if (!url.startsWith("file:") || !draftPaths.includes(fileURLToPath(url)) || !importers.get(url)) return result;
      const listWords = (text) => new Set(text.match(/[A-Za-z_$][\w$]*/g));
      const source = readFileSync(new URL(url), "utf8");
      const kept = stubMode === "extend" ? source : "";
      const words = listWords(`default ${readFileSync(new URL(importers.get(url)), "utf8")}`);
      const names = [...words.difference(listWords(`then ${kept}`))];
      const isModule = result.format?.startsWith("module") || /^export /m.test(source);
      const exported = isModule
        ? `const stub$ = redraftStub; export { ${names.map((name) => `stub$ as ${name}`)} };`
        : `${kept ? "" : "module.exports = redraftStub;"} ${names.map((name) => `module.exports.${name} = redraftStub`)};`;
      return { ...result, source: `${kept}\n;${exported}` };
    },
  });
}

watchExits();
if (!parentKind || process.env.NODE_TEST_CONTEXT) process.on("uncaughtExceptionMonitor", explainAssertion);
if (stubMode) stubDraft();
if (isTestRunner) emitEvent("runner");
if (!isTestRunner || process.execArgv.some((option) => option.endsWith("isolation=none"))) watchTests();
// A package manager or a test runner starts the checks. Any other process is a check itself.
if (!isTestRunner && !/\b(npm|npx|pnpm|yarn)\b/.test(mainPath)) process.env.REDRAFT_PROBE_PARENT ??= "script";
