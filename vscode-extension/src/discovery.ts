/** Finds programs and expands path settings. It does not import `vscode`, so tests can simulate each platform. */

import type { posix } from "node:path";

export interface HostSystem {
  isWindows: boolean;
  path: typeof posix;
  homeDirectory: string;
  searchPath: string;
  /** Must not follow the file if it is a Windows app execution alias, on which `stat` fails. */
  isProgram(filePath: string): boolean;
}

/** Expands `~` and `${workspaceFolder}`. A relative path starts from the workspace. A bare name is unchanged. */
export function expandPathSetting(value: string, workspaceDirectory: string | undefined, system: HostSystem): string {
  const expandedPath = value
    .replace(/^~(?=$|[\\/])|\$\{userHome\}/g, () => system.homeDirectory)
    .replace(/\$\{workspaceFolder\}/g, (variable) => workspaceDirectory ?? variable);
  const isBareName = system.path.basename(expandedPath) === expandedPath;
  return workspaceDirectory && !isBareName ? system.path.resolve(workspaceDirectory, expandedPath) : expandedPath;
}

/**
 * The executables that match `programName`. A Windows batch file, such as pyenv's shim, cannot start without a shell,
 * so `resolveShim` resolves it to its executable, after the other candidates have been yielded.
 */
export async function* iteratePythonCandidates(
  programName: string,
  system: HostSystem,
  resolveShim: (batchFile: string) => Promise<string | undefined>,
): AsyncGenerator<string> {
  yield* findOnPath(programName, system);
  for (const extension of system.isWindows ? [".bat", ".cmd"] : []) {
    for (const batchFile of findOnPath(programName, system, extension)) {
      const executable = await resolveShim(batchFile);
      if (executable) yield executable;
    }
  }
}

/** Every match of `programName`, in PATH order. On Windows, only those with `extension`. */
export function findOnPath(programName: string, system: HostSystem, extension = ".exe"): string[] {
  const { path } = system;
  const fileName =
    system.isWindows && !programName.toLowerCase().endsWith(extension) ? programName + extension : programName;
  const directories = system.searchPath.split(path.delimiter).map((entry) => entry.replace(/^"(.*)"$/, "$1"));
  const candidatePaths =
    path.basename(programName) === programName
      ? directories.filter((directory) => path.isAbsolute(directory)).map((directory) => path.join(directory, fileName))
      : [path.resolve(fileName)];
  return [...new Set(candidatePaths)].filter((filePath) => system.isProgram(filePath));
}
