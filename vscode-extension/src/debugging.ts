/** Starts `clinker-dap`, and completes launch configurations, so that F5 needs no launch.json. */

import * as path from "node:path";
import * as vscode from "vscode";
import type { FileRegistry } from "./files";
import { ensureTrustAndEngine } from "./preconditions";
import type { ServerConnection } from "./server";

export const DEBUG_TYPE = "clinker";

export class DebugSupport implements vscode.DebugConfigurationProvider, vscode.DebugAdapterDescriptorFactory {
  constructor(
    private readonly server: ServerConnection,
    private readonly fileRegistry: FileRegistry,
  ) {}

  async createDebugAdapterDescriptor(): Promise<vscode.DebugAdapterDescriptor> {
    const { command, args, env } = (await this.server.getInstallation()).debugAdapter;
    return new vscode.DebugAdapterExecutable(command, args, { env: { ...this.server.secrets, ...env } });
  }

  async resolveDebugConfiguration(
    _folder: vscode.WorkspaceFolder | undefined,
    configuration: vscode.DebugConfiguration,
  ): Promise<vscode.DebugConfiguration | undefined> {
    if (!(await ensureTrustAndEngine(this.server))) return undefined;
    const launchTarget = configuration.program ? {} : await this.getActiveTarget();
    return {
      ...configuration,
      type: DEBUG_TYPE,
      request: "launch",
      name: configuration.name ?? "Clinker",
      ...launchTarget,
    };
  }

  /** Adds the settings and the selected channel, so that a session sees the same rows as the preview. */
  resolveDebugConfigurationWithSubstitutedVariables(
    folder: vscode.WorkspaceFolder | undefined,
    configuration: vscode.DebugConfiguration,
  ): vscode.DebugConfiguration {
    const program = path.resolve(folder?.uri.fsPath ?? "", configuration.program);
    const uri = vscode.Uri.file(program);
    const settings = vscode.workspace.getConfiguration("clinker");
    const workspaceDirectory = vscode.workspace.getWorkspaceFolder(uri)?.uri.fsPath ?? path.dirname(program);
    const resolvePathSetting = (settingName: string) => {
      const value = settings.get(settingName, "");
      return value ? path.resolve(workspaceDirectory, value) : undefined;
    };
    return {
      channel: this.fileRegistry.getStatus(uri.toString())?.channel ?? undefined,
      baseDir: resolvePathSetting("baseDir"),
      rulesPath: resolvePathSetting("rulesPath"),
      ...configuration,
      program,
      env: { ...settings.get<object>("env"), ...configuration.env },
      // A workspace's launch.json cannot enable this, just as its settings cannot.
      allowAbsolutePaths: settings.get("allowAbsolutePaths", false),
    };
  }

  /** The active pipeline, or the test that contains the cursor. */
  private async getActiveTarget(): Promise<{ program: string; test?: string }> {
    const { uri, kind } = this.fileRegistry.activeFile ?? {};
    if (!uri || (kind !== "pipeline" && kind !== "test")) {
      throw new Error("Open a Clinker pipeline or test file to debug it.");
    }
    const program = vscode.Uri.parse(uri).fsPath;
    if (kind === "pipeline") return { program };
    const tests = (await this.server.executeCommand("clinker.tests", { uri }))[0]?.tests ?? [];
    const cursorLine = vscode.window.activeTextEditor?.selection.active.line ?? 0;
    return { program, test: (tests.filter(({ range }) => range.start.line <= cursorLine).at(-1) ?? tests[0])?.name };
  }
}

export async function debugTest(uri: vscode.Uri, testName: string): Promise<void> {
  const configuration = { type: DEBUG_TYPE, request: "launch", name: testName, program: uri.fsPath, test: testName };
  await vscode.debug.startDebugging(vscode.workspace.getWorkspaceFolder(uri), configuration);
}
