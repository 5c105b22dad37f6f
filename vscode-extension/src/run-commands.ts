/** Run, Dry Run and Explain: each sends a command to the server and displays the result. */

import * as path from "node:path";
import * as vscode from "vscode";
import { normalizeUri } from "./files";
import {
  createCommandButton,
  escapeLinks,
  formatCount,
  formatFileLink,
  formatList,
  type NotificationButtons,
  showError,
  UserError,
} from "./messages";
import { createPreconditionButtons, ensureTrustAndEngine } from "./preconditions";
import type { CommandSignatures, CommandTarget, RunResult } from "./protocol";
import { DisconnectionError, type ServerConnection } from "./server";

const EXIT_SUCCESS = 0;
const EXIT_DEAD_LETTERS = 2;
const EXIT_INTERRUPTED = 130;
const SHOW_PROBLEMS_BUTTON = createCommandButton("Show Problems", "workbench.actions.view.problems");

export function getFileName(uri: string): string {
  return path.basename(vscode.Uri.parse(uri).fsPath);
}

/** Executes a command that reads the whole input. Resolves to undefined if the user cancels it. */
export async function executeWithProgress<Name extends keyof CommandSignatures>(
  server: ServerConnection,
  title: string,
  command: Name,
  argument: CommandSignatures[Name][0],
): Promise<CommandSignatures[Name][1] | undefined> {
  const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
  return vscode.window.withProgress(options, async (progress, token) => {
    const reportProgress = (message = "") => progress.report({ message: escapeLinks(message) });
    return server
      .executeCommand(command, argument, { token, reportProgress })
      .catch((error) => (token.isCancellationRequested ? undefined : Promise.reject(error)));
  });
}

const runningUris = new Set<string>();

export async function runFile(server: ServerConnection, target: CommandTarget): Promise<void> {
  const uri = normalizeUri(target.uri);
  // A double click must not start a second run.
  if (!(await ensureTrustAndEngine(server)) || runningUris.has(uri)) return;
  runningUris.add(uri);
  await runWithProgress(server, target).finally(() => runningUris.delete(uri));
}

async function runWithProgress(server: ServerConnection, target: CommandTarget): Promise<void> {
  const fileName = escapeLinks(getFileName(target.uri));
  const runAgain = () => runFile(server, target);
  const result = await executeWithProgress(server, `Running ${fileName}`, "clinker.run", target).catch((error) => {
    if (!(error instanceof DisconnectionError)) throw error;
    throw new UserError(`The server stopped during the run of ${fileName}.`, { "Run Again": runAgain });
  });
  if (!result || result.exitCode === EXIT_INTERRUPTED) {
    void vscode.window.showInformationMessage(`The run of ${fileName} was cancelled.`);
  } else {
    showRunResult(fileName, result, createPreconditionButtons(server, result, runAgain));
  }
}

function showRunResult(fileName: string, result: RunResult, preconditionButtons: NotificationButtons): void {
  const outputDescriptions = result.outputs.map(
    (output) => `${formatFileLink(output.path)} (${formatCount(output.rows, "row")})`,
  );
  const channelSuffix = result.channel ? ` with the channel ${escapeLinks(result.channel)}` : "";
  const outputSummary =
    outputDescriptions.length > 0
      ? `Wrote ${formatList(outputDescriptions)}${channelSuffix}.`
      : `Ran ${fileName}${channelSuffix}.`;
  // Without a button a notification is truncated to one line, which would hide the links.
  if (result.exitCode === EXIT_SUCCESS) {
    void vscode.window.showInformationMessage(outputSummary, "OK");
  } else if (result.exitCode === EXIT_DEAD_LETTERS) {
    const deadLetterLinks =
      result.deadLetterPaths.length > 0 ? `: ${formatList(result.deadLetterPaths.map(formatFileLink))}` : "";
    void vscode.window.showWarningMessage(
      `${formatCount(result.deadLetters, "row")} failed${deadLetterLinks}. ${outputSummary}`,
      "OK",
    );
  } else {
    showError(`The run of ${fileName}${channelSuffix} failed. ${result.message}`, {
      ...preconditionButtons,
      ...SHOW_PROBLEMS_BUTTON,
    });
  }
}

export async function openFile(filePath: string): Promise<void> {
  await vscode.commands.executeCommand("vscode.open", vscode.Uri.file(filePath), { preview: false });
}

export async function dryRunFile(server: ServerConnection, target: CommandTarget): Promise<void> {
  const result = await server.executeCommand("clinker.dryRun", target);
  const { ok, diagnostics } = result;
  const fileName = getFileName(target.uri);
  const filterBySeverity = (severity: string) => diagnostics.filter((diagnostic) => diagnostic.severity === severity);
  if (ok) {
    const warningCount = filterBySeverity("warning").length;
    const warningSuffix = warningCount > 0 ? `, with ${formatCount(warningCount, "warning")}` : "";
    void vscode.window.showInformationMessage(escapeLinks(`${fileName} is ready to run${warningSuffix}.`));
  } else {
    const errors = filterBySeverity("error");
    showError(`${fileName} has ${formatCount(errors.length, "error")}. ${errors[0]?.message ?? ""}`, {
      ...createPreconditionButtons(server, result, () => dryRunFile(server, target)),
      ...SHOW_PROBLEMS_BUTTON,
    });
  }
}

export async function explainPlan(
  server: ServerConnection,
  resultDocuments: ResultDocuments,
  target: CommandTarget,
): Promise<void> {
  await resultDocuments.showResult(target.uri, "plan", (await server.executeCommand("clinker.explain", target)).text);
}

/** Shows plans, traces, diffs and tables as read-only documents. */
export class ResultDocuments implements vscode.TextDocumentContentProvider {
  static readonly scheme = "clinker-result";
  private readonly changeEmitter = new vscode.EventEmitter<vscode.Uri>();
  private readonly textByUri = new Map<string, string>();
  readonly onDidChange = this.changeEmitter.event;

  async showResult(fileUri: string, resultSuffix: string, text: string): Promise<void> {
    this.updateResult(fileUri, resultSuffix, text);
    const options = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    await vscode.window.showTextDocument(getResultUri(fileUri, resultSuffix), options);
  }

  updateResult(fileUri: string, resultSuffix: string, text: string): void {
    const uri = getResultUri(fileUri, resultSuffix);
    this.textByUri.set(uri.toString(), text);
    this.changeEmitter.fire(uri);
  }

  isOpen(fileUri: string, resultSuffix: string): boolean {
    const resultUri = getResultUri(fileUri, resultSuffix).toString();
    return vscode.workspace.textDocuments.some(({ uri }) => uri.toString() === resultUri);
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    // VS Code restores the tab after a reload, when `textByUri` is empty.
    return this.textByUri.get(uri.toString()) ?? "Run the command again to see this result.\n";
  }
}

function getResultUri(fileUri: string, resultSuffix: string): vscode.Uri {
  return vscode.Uri.from({ scheme: ResultDocuments.scheme, path: `${vscode.Uri.parse(fileUri).path}.${resultSuffix}` });
}
