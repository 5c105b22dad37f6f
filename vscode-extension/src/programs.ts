/** Finds the programs to start: an installed server if there is one, or else a Python for the bundled server. */

import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, lstatSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { expandPathSetting, findOnPath, type HostSystem, iteratePythonCandidates } from "./discovery";
import { createCommandButton, UserError } from "./messages";

export const execFileAsync = promisify(execFile);

const PROBE_TIMEOUT_MS = 60_000;
const PYTHON_NAMES = ["python3", "python", "python3.15", "py"];
const VERSION_CHECK_SCRIPT = "import sys; sys.exit(sys.version_info < (3, 15))";

const HOST_SYSTEM: HostSystem = {
  isWindows: process.platform === "win32",
  path,
  homeDirectory: homedir(),
  searchPath: process.env.PATH ?? "",
  isProgram,
};

export interface Program {
  command: string;
  args: string[];
  env: Record<string, string>;
}

export interface Installation {
  server: Program;
  clinker: Program;
  debugAdapter: Program;
  hasEngine: boolean;
}

/** A missing program. `message` says what to do, and `settingName` is the setting that would help. */
function createSetupError(message: string, settingName: string): UserError {
  return new UserError(message, {
    ...createCommandButton("Open the Setting", "workbench.action.openSettings", settingName),
    ...createCommandButton("Try Again", "clinker.restartServer"),
  });
}

export async function findInstallation(
  bundleDirectory: string,
  privateServerPath: string | undefined,
): Promise<Installation> {
  const configuredPath = getPathSetting("serverPath");
  if (configuredPath) {
    const [serverPath] = findPrograms(configuredPath);
    if (!serverPath) {
      throw createSetupError(
        `Clinker cannot start ${configuredPath}. Correct or clear the setting.`,
        "clinker.serverPath",
      );
    }
    return getInstalledPrograms(serverPath);
  }
  const serverPath = privateServerPath ?? findPrograms("clinker-lsp")[0];
  return serverPath ? getInstalledPrograms(serverPath) : getBundledPrograms(await findPython(), bundleDirectory);
}

export async function findPython(): Promise<string> {
  const configuredPath = getPathSetting("pythonPath");
  for (const name of configuredPath ? [configuredPath] : [...(await getSelectedPython()), ...PYTHON_NAMES]) {
    for await (const pythonPath of iteratePythonCandidates(name, HOST_SYSTEM, resolvePythonShim)) {
      if (isTrustedProgram(pythonPath) && (await exitsSuccessfully(pythonPath, ["-I", "-c", VERSION_CHECK_SCRIPT])))
        return pythonPath;
    }
  }
  const reason = configuredPath ? `${configuredPath} is older or did not start` : "none is on PATH";
  throw createSetupError(
    `Clinker needs Python 3.15 or newer, and ${reason}. Install it from python.org, or set its path.`,
    "clinker.pythonPath",
  );
}

/** The path of the program `name` in `directory`, with the platform's extension. */
export function getProgramPath(directory: string, name: string): string {
  return path.join(directory, process.platform === "win32" ? `${name}.exe` : name);
}

function getInstalledPrograms(serverPath: string): Installation {
  // Searched in the server's directory, because the `clinker` on PATH may be upstream's.
  const findSiblingProgram = (name: string) => {
    const programPath = getProgramPath(path.dirname(resolveSymlinks(serverPath)), name);
    return { command: existsSync(programPath) ? programPath : name, args: [], env: {} };
  };
  return {
    server: { command: serverPath, args: [], env: {} },
    clinker: findSiblingProgram("clinker"),
    debugAdapter: findSiblingProgram("clinker-dap"),
    hasEngine: true,
  };
}

function getBundledPrograms(pythonPath: string, bundleDirectory: string): Installation {
  // -S excludes site packages, and -P the working directory.
  const createModuleProgram = (moduleName: string) => ({
    command: pythonPath,
    args: ["-S", "-P", "-m", moduleName],
    env: { PYTHONPATH: bundleDirectory },
  });
  return {
    server: createModuleProgram("clinker_lsp"),
    clinker: createModuleProgram("clinker_engine"),
    debugAdapter: createModuleProgram("clinker_engine.cli.dap"),
    hasEngine: false,
  };
}

/** The interpreter that is selected in the Python extension, if that is installed. */
async function getSelectedPython(): Promise<string[]> {
  try {
    const pythonExtensionApi = await vscode.extensions.getExtension("ms-python.python")?.activate();
    const selectedPath = pythonExtensionApi?.environments.getActiveEnvironmentPath(
      vscode.workspace.workspaceFolders?.[0],
    );
    const environment = selectedPath && (await pythonExtensionApi.environments.resolveEnvironment(selectedPath));
    return environment?.executable.uri ? [environment.executable.uri.fsPath] : [];
  } catch {
    return []; // PATH is searched next.
  }
}

function isProgram(filePath: string): boolean {
  try {
    if (HOST_SYSTEM.isWindows) return !lstatSync(filePath).isDirectory();
    accessSync(filePath, constants.X_OK);
    return statSync(filePath).isFile();
  } catch {
    return false;
  }
}

/** Returns `filePath` unchanged if it cannot be resolved, as for a missing file or a Windows app execution alias. */
function resolveSymlinks(filePath: string): string {
  try {
    return realpathSync(filePath);
  } catch {
    return filePath;
  }
}

function findPrograms(name: string): string[] {
  return findOnPath(name, HOST_SYSTEM).filter(isTrustedProgram);
}

function isTrustedProgram(programPath: string): boolean {
  return vscode.workspace.isTrusted || !isInWorkspace(programPath);
}

async function resolvePythonShim(batchFile: string): Promise<string | undefined> {
  if (!isTrustedProgram(batchFile)) return undefined;
  const commandLine = `"${batchFile}" -I -X utf8 -c "import sys; print(sys.executable)"`;
  const result = await execFileAsync(commandLine, { shell: true, timeout: PROBE_TIMEOUT_MS }).catch(() => undefined);
  return result?.stdout.trim();
}

function isInWorkspace(programPath: string): boolean {
  const workspaceRoots = (vscode.workspace.workspaceFolders ?? []).flatMap(({ uri }) => [
    uri.fsPath,
    resolveSymlinks(uri.fsPath),
  ]);
  return [programPath, resolveSymlinks(programPath)].some((filePath) =>
    workspaceRoots.some((root) => isInside(root, filePath)),
  );
}

function isInside(directory: string, filePath: string): boolean {
  const relativePath = path.relative(directory, filePath);
  return relativePath.split(path.sep)[0] !== ".." && !path.isAbsolute(relativePath);
}

async function exitsSuccessfully(programPath: string, args: string[]): Promise<boolean> {
  try {
    await execFileAsync(programPath, args, { timeout: PROBE_TIMEOUT_MS });
    return true;
  } catch {
    return false;
  }
}

function getPathSetting(settingName: string): string {
  const value = vscode.workspace.getConfiguration("clinker").get(settingName, "");
  return expandPathSetting(value, vscode.workspace.workspaceFolders?.[0]?.uri.fsPath, HOST_SYSTEM);
}
