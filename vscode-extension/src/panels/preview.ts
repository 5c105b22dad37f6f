/** The extension host's part of the preview panel. webview/preview.ts renders it. */

import * as vscode from "vscode";
import { showException } from "../messages";
import type { CommandTarget, PanelMessage, Preview, PreviewView } from "../protocol";
import { executeWithProgress } from "../run-commands";
import { createTest, setDiffBase } from "../verification";
import { LivePanel } from "./panel";

const MAX_DISPLAYED_ROWS = 200;

export class PreviewPanel extends LivePanel<PreviewView> {
  protected readonly panelName = "preview";
  protected readonly title = "Preview";
  private loadedTarget: CommandTarget | undefined;
  private lastValidNodeChoices: string[] = [];
  private filterCancellation: vscode.CancellationTokenSource | undefined;

  protected async loadView(target: CommandTarget): Promise<PreviewView> {
    // The server may ask for the user's consent, as before a job calls a model, but not again on each edit.
    const isRefresh = target.refresh || this.loadedTarget === target;
    const request = { ...target, limit: MAX_DISPLAYED_ROWS, refresh: isRefresh };
    let preview = await this.requestPreview(request);
    const newNodeName = isRefresh && findNewNodeName(preview.node, this.lastValidNodeChoices, preview.choices);
    if (newNodeName) preview = await this.requestPreview({ ...request, node: newNodeName });
    if (preview.choices.includes(preview.node)) this.lastValidNodeChoices = preview.choices;
    // The cursor chose the node. Later requests use its name, since edits may move it.
    this.loadedTarget = { uri: target.uri, node: preview.node, filter: target.filter, sort: target.sort };
    if (this.target === target) this.setTarget(this.loadedTarget);
    return { ...preview, filter: target.filter ?? "", sort: target.sort };
  }

  /** A filter scans the whole input, so a scan for outdated text is cancelled. */
  protected override refresh(): Promise<void> {
    this.filterCancellation?.cancel();
    return super.refresh();
  }

  protected override onClose(): void {
    this.filterCancellation?.cancel();
  }

  protected receiveMessage(message: PanelMessage, target: CommandTarget): void {
    this.handleMessage(message, target).catch(showException);
  }

  private async handleMessage(message: PanelMessage, { uri, node, filter, sort }: CommandTarget): Promise<void> {
    switch (message.type) {
      case "preview":
        return this.followTarget({ uri, node: message.node });
      case "filter":
        return this.followTarget({ uri, node, filter: message.condition, sort });
      case "sort":
        return this.followTarget({ uri, node, filter, sort: message.sort, refresh: true });
      case "fetchSample":
        await this.server.executeCommand("clinker.fetchSample", { uri, node: message.node });
        return;
      case "copy":
        return vscode.env.clipboard.writeText(message.text);
      case "createTest":
        return createTest(this.server, { uri, node, rowId: message.rowId });
      case "diff":
        // The refresh also resets the panel's selector if the base is invalid.
        await setDiffBase(this.server, uri, message.base).finally(() => this.refresh());
        return;
      case "traceRow": {
        const rowTarget = { uri, node, rowId: message.rowId };
        const trace = await executeWithProgress(this.server, "Tracing the row", "clinker.trace", rowTarget);
        if (trace) this.postUpdate({ rowTrace: trace.text });
      }
    }
  }

  private async requestPreview(request: CommandTarget & { limit: number; refresh: boolean }): Promise<Preview> {
    if (!request.filter) return this.server.executeCommand("clinker.preview", request);
    const cancellation = new vscode.CancellationTokenSource();
    const reportProgress = (message = "") => this.postUpdate({ progress: `Filtering the whole input… ${message}` });
    this.filterCancellation = cancellation;
    reportProgress();
    try {
      return await this.server.executeCommand("clinker.preview", request, {
        token: cancellation.token,
        reportProgress,
      });
    } finally {
      this.filterCancellation = undefined;
      cancellation.dispose();
    }
  }
}

/** A node was renamed if `choices` has the same length as before, and a new name at the index of `nodeName`. */
function findNewNodeName(nodeName: string, previousChoices: string[], choices: string[]): string | undefined {
  if (choices.includes(nodeName) || choices.length !== previousChoices.length) return undefined;
  const candidateName = choices[previousChoices.indexOf(nodeName)];
  return candidateName && !previousChoices.includes(candidateName) ? candidateName : undefined;
}
