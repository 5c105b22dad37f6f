/** Trace rows, compare outputs and create a test: the commands that the palette and the preview share. */

import * as vscode from "vscode";
import { toRange } from "./files";
import { UserError } from "./messages";
import { ensureTrustAndEngine } from "./preconditions";
import type { CommandTarget } from "./protocol";
import { executeWithProgress, type ResultDocuments } from "./run-commands";
import type { ServerConnection } from "./server";

export async function traceRows(
  server: ServerConnection,
  resultDocuments: ResultDocuments,
  { uri }: CommandTarget,
): Promise<void> {
  if (!(await ensureTrustAndEngine(server))) return;
  const condition = await vscode.window.showInputBox({
    title: "Trace Rows",
    prompt: "A CXL condition that selects source rows",
    placeHolder: 'order_id == "A-17"',
  });
  if (condition === undefined) return;
  const trace = await executeWithProgress(server, "Tracing rows", "clinker.trace", { uri, where: condition });
  if (trace) await resultDocuments.showResult(uri, "trace", trace.text);
}

export async function compareOutputs(
  server: ServerConnection,
  resultDocuments: ResultDocuments,
  { uri }: CommandTarget,
): Promise<void> {
  if (!(await ensureTrustAndEngine(server))) return;
  const selectedItem = await vscode.window.showQuickPick(
    [
      { label: "The last commit", description: "HEAD", base: "HEAD" },
      { label: "The saved file", base: "saved" },
      { label: "Another git revision…", base: undefined },
      { label: "Stop comparing", base: null },
    ],
    { title: "Compare the Outputs With" },
  );
  if (!selectedItem) return;
  const base =
    selectedItem.base === undefined ? await vscode.window.showInputBox({ title: "Git Revision" }) : selectedItem.base;
  if (base === undefined || base === "") return;
  const text = await setDiffBase(server, uri, base);
  if (base !== null) await resultDocuments.showResult(uri, "diff", text);
}

/** The preview and the sinks' lenses then follow each edit. Returns the current differences as text. */
export async function setDiffBase(server: ServerConnection, uri: string, base: string | null): Promise<string> {
  const { text, error } = await server.executeCommand("clinker.diff", { uri, base });
  if (error) throw new UserError(error);
  return text;
}

export async function createTest(
  server: ServerConnection,
  rowTarget: CommandTarget & { rowId: string },
): Promise<void> {
  const testLocation = await executeWithProgress(server, "Creating a test", "clinker.createTest", rowTarget);
  if (!testLocation) return;
  const options = { viewColumn: vscode.ViewColumn.One, selection: toRange(testLocation.range), preview: false };
  const editor = await vscode.window.showTextDocument(vscode.Uri.parse(testLocation.uri), options);
  await editor.document.save();
}
