/** The private Python environment that the engine is installed into, since Polars is too large to bundle. */

import { existsSync, readdirSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";
import { log, SHOW_LOG_BUTTON, UserError } from "./messages";
import { execFileAsync, findPython, getProgramPath } from "./programs";

export class EngineEnvironment {
  private readonly environmentDirectory: string;
  private readonly binDirectory: string;
  private readonly wheelPath: string;
  /** Written last and named after the wheel, so a partial installation or an older release is never used. */
  private readonly markerPath: string;

  constructor(context: vscode.ExtensionContext) {
    const wheelDirectory = context.asAbsolutePath("dist/wheel");
    const [wheelName = ""] = readdirSync(wheelDirectory);
    this.environmentDirectory = path.join(context.globalStorageUri.fsPath, "engine");
    this.binDirectory = path.join(this.environmentDirectory, process.platform === "win32" ? "Scripts" : "bin");
    this.wheelPath = path.join(wheelDirectory, wheelName);
    this.markerPath = path.join(this.environmentDirectory, `${wheelName}.installed`);
  }

  get serverPath(): string | undefined {
    // The environment's Python is a symbolic link, which breaks when the system's Python is upgraded.
    const isInstalled = existsSync(this.markerPath) && existsSync(getProgramPath(this.binDirectory, "python"));
    return isInstalled ? getProgramPath(this.binDirectory, "clinker-lsp") : undefined;
  }

  /** Resolves to false when the user cancels. */
  async install(): Promise<boolean> {
    const pipInstallCommand = [getProgramPath(this.binDirectory, "python"), "-I", "-m", "pip", "install"];
    const isInstalled = await installPackages("Installing the Clinker engine", [
      [await findPython(), "-I", "-m", "venv", "--clear", this.environmentDirectory],
      [...pipInstallCommand, "--disable-pip-version-check", this.wheelPath],
    ]);
    if (isInstalled) await writeFile(this.markerPath, "");
    return isInstalled;
  }
}

/** Runs `commandLines` in order under a progress notification. Resolves to false when the user cancels. */
export async function installPackages(title: string, commandLines: string[][]): Promise<boolean> {
  const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
  return vscode.window.withProgress(options, async (_progress, token) => {
    const abortController = new AbortController();
    token.onCancellationRequested(() => abortController.abort());
    try {
      for (const [program = "", ...args] of commandLines) {
        log.info((await execFileAsync(program, args, { signal: abortController.signal })).stdout);
      }
      return true;
    } catch (error) {
      if (token.isCancellationRequested) return false;
      log.error(String(error), (error as { stdout?: string }).stdout);
      throw new UserError(
        `${title} failed. It needs Python's venv and pip modules, and access to PyPI.`,
        SHOW_LOG_BUTTON,
      );
    }
  });
}
