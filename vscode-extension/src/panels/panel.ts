/** A webview that shows a server result for one file, and refreshes it after each change. */

import * as vscode from "vscode";
import { normalizeUri, toRange } from "../files";
import { getErrorMessage, showException } from "../messages";
import type { CommandTarget, Location, PanelMessage, PanelUpdate } from "../protocol";
import { getFileName } from "../run-commands";
import type { ServerConnection } from "../server";

export abstract class LivePanel<View> implements vscode.WebviewPanelSerializer {
  /** Names the panel's script and style sheet in dist/. */
  protected abstract readonly panelName: string;
  protected abstract readonly title: string;
  protected target: CommandTarget | undefined;
  private panel: vscode.WebviewPanel | undefined;
  private isLoading = false;
  private isStale = false;

  constructor(
    private readonly context: vscode.ExtensionContext,
    protected readonly server: ServerConnection,
  ) {
    context.subscriptions.push(server.previewChanged.event((uri) => this.refreshIfTarget(uri)));
  }

  protected abstract loadView(target: CommandTarget): Promise<View>;
  protected abstract receiveMessage(message: PanelMessage, target: CommandTarget): void;

  /** A new panel opens beside the text, or below `otherPanel` if that is visible. */
  async show(target: CommandTarget, otherPanel: LivePanel<unknown>): Promise<void> {
    if (this.panel) {
      this.panel.reveal(undefined, true);
    } else {
      const viewColumn = otherPanel.panel?.visible ? await createGroupBelow(otherPanel.panel) : undefined;
      this.panel ??= this.createPanel(viewColumn ?? vscode.ViewColumn.Beside);
    }
    this.followTarget(target);
  }

  /** Restores the panel after a window reload. */
  async deserializeWebviewPanel(panel: vscode.WebviewPanel): Promise<void> {
    const target = this.context.workspaceState.get<CommandTarget>(`${this.panelName}.target`);
    if (!target || this.panel) {
      panel.dispose();
      return;
    }
    this.panel = this.attachPanel(panel);
    this.followTarget(target);
  }

  /** Switches an open panel to another file or node. */
  followTarget(target: CommandTarget): void {
    if (!this.panel) return;
    this.setTarget({ ...target, uri: normalizeUri(target.uri) });
    this.panel.title = `${this.title}: ${getFileName(target.uri)}`;
    void this.refresh();
  }

  protected setTarget(target: CommandTarget): void {
    this.target = target;
    // A restored panel is only a refresh, so it does not prompt the user to call a job's model.
    void this.context.workspaceState.update(`${this.panelName}.target`, {
      uri: target.uri,
      node: target.node,
      refresh: true,
    });
  }

  protected refreshIfTarget(uri: string): void {
    if (normalizeUri(uri) === this.target?.uri) void this.refresh();
  }

  /** One request at a time. A response that a later change has outdated is discarded and requested again. */
  protected async refresh(): Promise<void> {
    this.isStale = true;
    if (this.isLoading) return;
    this.isLoading = true;
    while (this.isStale && this.target && this.panel?.visible) {
      this.isStale = false;
      const update: PanelUpdate<View> = await this.loadView(this.target).then(
        (view) => ({ view }),
        (error) => ({ errorMessage: getErrorMessage(error) }),
      );
      if (!this.isStale) this.postUpdate(update);
    }
    this.isLoading = false;
  }

  protected postUpdate(update: PanelUpdate<View>): void {
    void this.panel?.webview.postMessage(update);
  }

  protected onClose(): void {}

  private createPanel(viewColumn: vscode.ViewColumn): vscode.WebviewPanel {
    const showOptions = { viewColumn, preserveFocus: true };
    const options = { retainContextWhenHidden: true };
    return this.attachPanel(
      vscode.window.createWebviewPanel(`clinker.${this.panelName}`, this.title, showOptions, options),
    );
  }

  private attachPanel(panel: vscode.WebviewPanel): vscode.WebviewPanel {
    const assetDirectory = vscode.Uri.joinPath(this.context.extensionUri, "dist");
    panel.webview.options = { enableScripts: true, localResourceRoots: [assetDirectory] };
    panel.webview.html = this.renderHtml(panel.webview, assetDirectory);
    panel.webview.onDidReceiveMessage((message: PanelMessage) => {
      if (message.type === "ready") void this.refresh();
      else if (message.type === "reveal") revealLocation(message.location, message.focus).catch(showException);
      else if (this.target) this.receiveMessage(message, this.target);
    });
    panel.onDidChangeViewState(() => this.isStale && this.refresh());
    panel.onDidDispose(() => {
      this.panel = undefined;
      this.target = undefined;
      this.onClose();
    });
    return panel;
  }

  /** The HTML contains no user data. Its script builds every element, and sets names and values as text. */
  private renderHtml(webview: vscode.Webview, assetDirectory: vscode.Uri): string {
    const getAssetUri = (extension: string) =>
      webview.asWebviewUri(vscode.Uri.joinPath(assetDirectory, this.panelName + extension));
    const nonce = crypto.randomUUID();
    const contentSecurityPolicy = `default-src 'none'; style-src ${webview.cspSource}; script-src 'nonce-${nonce}'; base-uri 'none'; form-action 'none'`;
    return `<!DOCTYPE html>
      <html lang="en">
        <head>
          <meta charset="utf-8">
          <meta http-equiv="Content-Security-Policy" content="${contentSecurityPolicy}">
          <link rel="stylesheet" href="${getAssetUri(".css")}">
          <title>${this.title}</title>
        </head>
        <body><script nonce="${nonce}" src="${getAssetUri(".js")}"></script></body>
      </html>`;
  }
}

async function createGroupBelow(panel: vscode.WebviewPanel): Promise<vscode.ViewColumn | undefined> {
  panel.reveal();
  await vscode.commands.executeCommand("workbench.action.newGroupBelow");
  return vscode.window.tabGroups.all.find(({ tabs }) => tabs.length === 0)?.viewColumn;
}

async function revealLocation({ uri, range }: Location, shouldFocus: boolean): Promise<void> {
  const editor = vscode.window.visibleTextEditors.find(({ document }) => document.uri.toString() === normalizeUri(uri));
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), {
    viewColumn: editor?.viewColumn ?? vscode.ViewColumn.One,
    selection: toRange(range),
    preserveFocus: !shouldFocus,
  });
}
