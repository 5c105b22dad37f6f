/** The extension host's part of the graph panel. webview/graph.ts renders it. */

import * as vscode from "vscode";
import type { CommandTarget, GraphView, NodeColumn, PanelMessage } from "../protocol";
import type { ServerConnection } from "../server";
import { LivePanel } from "./panel";

export class GraphPanel extends LivePanel<GraphView> {
  protected readonly panelName = "graph";
  protected readonly title = "Graph";
  private lineageColumn: NodeColumn | null = null;

  constructor(context: vscode.ExtensionContext, server: ServerConnection) {
    super(context, server);
    context.subscriptions.push(
      // New diagnostics follow every edit, to this file or to one that it uses.
      vscode.languages.onDidChangeDiagnostics(({ uris }) => {
        for (const uri of uris) this.refreshIfTarget(uri.toString());
      }),
      vscode.workspace.onDidChangeTextDocument(({ document }) => this.refreshIfTarget(document.uri.toString())),
    );
  }

  protected async loadView({ uri }: CommandTarget): Promise<GraphView> {
    const graph = await this.server.executeCommand("clinker.graph", { uri });
    if (!(await this.server.getInstallation()).hasEngine) {
      graph.note = "For row counts, run “Clinker: Install the Engine”.";
    }
    const lineageColumn = this.lineageColumn;
    const columns = graph.nodes.find(({ name }) => name === lineageColumn?.node)?.columns;
    if (!lineageColumn || !columns?.some(({ name }) => name === lineageColumn.column))
      return { uri, graph, lineage: null };
    const lineage = await this.server.executeCommand("clinker.lineage", { uri, ...lineageColumn });
    return { uri, graph, lineage: { ...lineageColumn, ...lineage } };
  }

  protected receiveMessage(message: PanelMessage, { uri }: CommandTarget): void {
    if (message.type === "preview") {
      void vscode.commands.executeCommand("clinker.editor.preview", { uri, node: message.node });
    } else if (message.type === "trace") {
      this.lineageColumn = message.column;
      void this.refresh();
    }
  }
}
