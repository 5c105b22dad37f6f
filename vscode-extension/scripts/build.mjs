// Fills dist/ with everything that the .vsix ships: the compiled code, the grammars and the Python server.
import { execFileSync } from "node:child_process";
import { cpSync, rmSync } from "node:fs";
import { build } from "esbuild";

const commonOptions = { bundle: true, minify: true, outdir: "dist", logLevel: "warning" };
const pythonCommand = process.env.PYTHON ?? (process.platform === "win32" ? "python" : "python3");

rmSync("dist", { recursive: true, force: true });
await build({ ...commonOptions, entryPoints: ["src/extension.ts"], platform: "node", external: ["vscode"] });
await build({ ...commonOptions, entryPoints: ["webview/graph.ts", "webview/preview.ts", "webview/*.css"] });
cpSync("../grammars/textmate", "dist/grammars", { recursive: true });
execFileSync(pythonCommand, ["scripts/bundle_server.py", "dist"], { stdio: "inherit" });
