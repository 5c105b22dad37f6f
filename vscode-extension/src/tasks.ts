/** The check task, the example project and new pipelines, which all run the `clinker` command. */

import { existsSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";
import { escapeLinks, log, type NotificationButtons, SHOW_LOG_BUTTON, UserError } from "./messages";
import { ensureTrustAndEngine } from "./preconditions";
import { execFileAsync } from "./programs";
import { openFile } from "./run-commands";
import type { ServerConnection } from "./server";

/** The output of `clinker init --format json`. */
interface InitReport {
  created_paths: string[];
  notes: string[];
}

interface InitErrorReport {
  error: string;
  existing_paths: string[];
  encodings: { name: string; languages: string }[];
}

export class CheckTaskProvider implements vscode.TaskProvider {
  constructor(private readonly server: ServerConnection) {}

  provideTasks(): Promise<vscode.Task[]> {
    const workspaceFolders = vscode.workspace.workspaceFolders ?? [];
    return Promise.all(
      workspaceFolders.map((workspaceFolder) => this.createCheckTask({ type: "clinker" }, workspaceFolder)),
    );
  }

  resolveTask(task: vscode.Task): Promise<vscode.Task> {
    return this.createCheckTask(task.definition, task.scope ?? vscode.TaskScope.Workspace);
  }

  private async createCheckTask(definition: vscode.TaskDefinition, scope: vscode.WorkspaceFolder | vscode.TaskScope) {
    const { command, args, env } = (await this.server.getInstallation()).clinker;
    const paths: string[] = definition.paths ?? [];
    const execution = new vscode.ProcessExecution(command, [...args, "check", "--", ...paths], { env });
    const task = new vscode.Task(definition, scope, "check", "clinker", execution, "$clinker");
    task.group = vscode.TaskGroup.Build;
    return task;
  }
}

export async function createExample(server: ServerConnection): Promise<void> {
  const [parentUri] =
    (await vscode.window.showOpenDialog({
      title: "Where to create the directory clinker-example",
      defaultUri: vscode.workspace.workspaceFolders?.[0]?.uri,
      canSelectFiles: false,
      canSelectFolders: true,
    })) ?? [];
  if (!parentUri) return;
  const exampleUri = vscode.Uri.file(path.join(parentUri.fsPath, "clinker-example"));
  // An existing example is opened, not overwritten.
  if (!existsSync(path.join(exampleUri.fsPath, "pipeline.yaml"))) await runInit(server, [exampleUri.fsPath]);
  await vscode.window.showTextDocument(vscode.Uri.joinPath(exampleUri, "pipeline.yaml"));
}

/** Creates a pipeline and its test for `dataFileUri`, or else for the active file, and opens the pipeline. */
export async function createPipeline(
  server: ServerConnection,
  dataFileUri?: vscode.Uri,
  encoding?: string,
): Promise<void> {
  const uri = dataFileUri ?? vscode.window.activeTextEditor?.document.uri;
  if (!uri || !(await ensureTrustAndEngine(server))) return;
  const directory = vscode.workspace.getWorkspaceFolder(uri)?.uri.fsPath ?? path.dirname(uri.fsPath);
  const createButtons = ({ existing_paths: [existingPath], encodings }: InitErrorReport): NotificationButtons => {
    if (existingPath) return { [`Open ${existingPath}`]: () => openFile(path.resolve(directory, existingPath)) };
    const chooseEncoding = async () => {
      const items = encodings.map(({ name, languages }) => ({ label: name, description: languages }));
      const item = await vscode.window.showQuickPick(items, { title: "Encoding of the file" });
      if (item) await createPipeline(server, uri, item.label);
    };
    return encodings.length > 0
      ? { "Choose the Encoding…": chooseEncoding }
      : { "Open the File": () => openFile(uri.fsPath) };
  };
  const encodingOption = encoding ? ["--encoding", encoding] : [];
  const {
    created_paths: [pipelinePath],
    notes,
  } = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Notification, title: "Creating a pipeline" },
    () => runInit(server, ["--from", uri.fsPath, ...encodingOption], directory, createButtons),
  );
  if (pipelinePath) await openFile(path.resolve(directory, pipelinePath));
  if (notes.length > 0) void vscode.window.showInformationMessage(escapeLinks(notes.join(" ")), "OK");
}

/** Runs `clinker init`. If it fails, `createButtons` gets its report. */
async function runInit(
  server: ServerConnection,
  initArguments: string[],
  cwd?: string,
  createButtons: (report: InitErrorReport) => NotificationButtons = () => ({}),
): Promise<InitReport> {
  const { command, args, env } = (await server.getInstallation()).clinker;
  const options = { cwd, env: { ...process.env, ...env, PYTHONIOENCODING: "utf-8" } };
  try {
    const { stdout } = await execFileAsync(command, [...args, "init", "--format", "json", ...initArguments], options);
    return JSON.parse(stdout);
  } catch (error) {
    log.error(String(error));
    // Without a report, standard error has a traceback or a usage text.
    const { stdout } = error as { stdout?: string };
    if (!stdout?.startsWith("{"))
      throw new UserError("The `clinker` command failed. The log says why.", SHOW_LOG_BUTTON);
    const report: InitErrorReport = JSON.parse(stdout);
    throw new UserError(report.error, createButtons(report));
  }
}
