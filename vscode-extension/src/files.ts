/** Tracks the open files that the server has recognized, for the title buttons, the palette and the status bar. */

import * as path from "node:path";
import * as vscode from "vscode";
import type { FileStatus, Range } from "./protocol";

export const KINDS_WITH_GRAPHS = ["pipeline", "job", "composition"];

export function normalizeUri(uri: string): string {
  return vscode.Uri.parse(uri).toString();
}

export function toRange({ start, end }: Range): vscode.Range {
  return new vscode.Range(start.line, start.character, end.line, end.character);
}

export class FileRegistry implements vscode.Disposable {
  /** Fires when another Clinker file becomes active, or the active one's channel changes. */
  readonly activeFileChanged = new vscode.EventEmitter<FileStatus>();
  /** The file in the active editor. It is retained while a panel has the focus. */
  activeFile: FileStatus | undefined;
  private readonly statusByUri = new Map<string, FileStatus>();
  private readonly channelStatusBarItem = vscode.window.createStatusBarItem(
    "clinker.channel",
    vscode.StatusBarAlignment.Left,
  );
  private readonly subscriptions = [
    this.channelStatusBarItem,
    vscode.window.onDidChangeActiveTextEditor(() => this.refreshActiveFile()),
    vscode.workspace.onDidCloseTextDocument(({ uri }) =>
      this.updateStatus({ uri: uri.toString(), kind: null, channel: null }),
    ),
  ];

  constructor() {
    this.channelStatusBarItem.name = "Clinker Channel";
    this.channelStatusBarItem.tooltip = "Select the channel that checks, previews and runs use";
    this.channelStatusBarItem.command = "clinker.editor.selectChannel";
  }

  getStatus(uri: string): FileStatus | undefined {
    return this.statusByUri.get(normalizeUri(uri));
  }

  updateStatus(status: FileStatus): void {
    const uri = normalizeUri(status.uri);
    if (status.kind) this.statusByUri.set(uri, { ...status, uri });
    else if (!this.statusByUri.delete(uri)) return;
    for (const kind of KINDS_WITH_GRAPHS) {
      const statuses = [...this.statusByUri.values()].filter((fileStatus) => fileStatus.kind === kind);
      // `resourcePath` is the platform's path for a local file, and the URI's for a remote one.
      const paths = statuses
        .map((fileStatus) => vscode.Uri.parse(fileStatus.uri))
        .flatMap((fileUri) => [fileUri.fsPath, fileUri.path]);
      void vscode.commands.executeCommand("setContext", `clinker.${kind}`, paths);
    }
    this.refreshActiveFile();
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }

  private refreshActiveFile(): void {
    const previousFile = this.activeFile;
    const uri = vscode.window.activeTextEditor?.document.uri.toString() ?? previousFile?.uri;
    this.activeFile = uri ? this.statusByUri.get(uri) : undefined;
    void vscode.commands.executeCommand("setContext", "clinker.activeKind", this.activeFile?.kind);
    this.channelStatusBarItem.text = `$(layers) ${this.activeFile?.channel ? formatChannelLabel(this.activeFile.channel) : "No channel"}`;
    if (this.activeFile?.kind === "pipeline") this.channelStatusBarItem.show();
    else this.channelStatusBarItem.hide();
    if (this.activeFile && this.activeFile !== previousFile) this.activeFileChanged.fire(this.activeFile);
  }
}

/** A channel is a catalog id or a file, whose directory usually names the tenant. */
function formatChannelLabel(channel: string): string {
  return path.isAbsolute(channel) ? channel.split(/[\\/]/).slice(-2).join("/") : channel;
}
