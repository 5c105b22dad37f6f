// biome-ignore-all lint/suspicious/noTemplateCurlyInString: VS Code's variables have this syntax.
import assert from "node:assert/strict";
import { posix, win32 } from "node:path";
import { test } from "node:test";
import { expandPathSetting, findOnPath, type HostSystem, iteratePythonCandidates } from "../src/discovery.ts";

function createWindowsHost(searchPath: string, programPaths: string[]): HostSystem {
  const isProgram = (filePath: string) => programPaths.includes(filePath);
  return { isWindows: true, path: win32, homeDirectory: "C:\\Users\\ada", searchPath, isProgram };
}

const MACOS_HOST: HostSystem = {
  isWindows: false,
  path: posix,
  homeDirectory: "/Users/ada",
  searchPath: ".::/opt/homebrew/bin:/usr/bin",
  isProgram: (filePath) => filePath.endsWith("python3"),
};

test("a batch file does not end the search, and an alias is found", () => {
  const programPaths = ["C:\\shims\\python.bat", "C:\\Apps\\python.exe", "C:\\Program Files\\Python\\python.exe"];
  const system = createWindowsHost('C:\\shims;C:\\Apps;"C:\\Program Files\\Python"', programPaths);
  assert.deepEqual(findOnPath("python", system), programPaths.slice(1));
});

test("a batch file is resolved to its executable, after the other candidates", async () => {
  const system = createWindowsHost("C:\\shims;C:\\Apps", ["C:\\shims\\python.bat", "C:\\Apps\\python.exe"]);
  const candidates = iteratePythonCandidates("python", system, async (batchFile) => `target of ${batchFile}`);
  assert.deepEqual(await Array.fromAsync(candidates), ["C:\\Apps\\python.exe", "target of C:\\shims\\python.bat"]);
});

test("a Windows path may omit its extension", () => {
  const system = createWindowsHost("", ["C:\\env\\python.exe"]);
  assert.deepEqual(findOnPath("C:\\env\\python", system), ["C:\\env\\python.exe"]);
});

test("relative entries of PATH are not searched", () => {
  assert.deepEqual(findOnPath("python3", MACOS_HOST), ["/opt/homebrew/bin/python3", "/usr/bin/python3"]);
});

test("path settings are expanded", () => {
  const expandOnMacos = (value: string) => expandPathSetting(value, "/work", MACOS_HOST);
  assert.equal(expandOnMacos("~/env/bin/python"), "/Users/ada/env/bin/python");
  assert.equal(expandOnMacos("${workspaceFolder}/.venv/bin/python"), "/work/.venv/bin/python");
  assert.equal(expandOnMacos(".venv/bin/python"), "/work/.venv/bin/python");
  assert.equal(expandOnMacos("python3"), "python3");
  assert.equal(expandOnMacos(""), "");
  assert.equal(expandPathSetting("~\\py.exe", "D:\\work", createWindowsHost("", [])), "C:\\Users\\ada\\py.exe");
});
