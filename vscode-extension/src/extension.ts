/** The entry point: starts the server, and binds the palette, the title buttons and the lenses to the same actions. */

import * as vscode from "vscode";
import { ChannelValuesView, convertChannel, createChannel, selectChannel } from "./channels";
import { DEBUG_TYPE, DebugSupport } from "./debugging";
import { FileRegistry, KINDS_WITH_GRAPHS } from "./files";
import { CREATE_EXAMPLE_BUTTON, log, showException, UserError } from "./messages";
import { GraphPanel } from "./panels/graph";
import { PreviewPanel } from "./panels/preview";
import { ensureTrustAndEngine, setVariables } from "./preconditions";
import type { CommandTarget } from "./protocol";
import { dryRunFile, explainPlan, openFile, ResultDocuments, runFile } from "./run-commands";
import { ServerConnection } from "./server";
import { CheckTaskProvider, createExample, createPipeline } from "./tasks";
import { TestExplorer } from "./testing";
import { compareOutputs, traceRows } from "./verification";

const SETTINGS_REQUIRING_RESTART = ["clinker.serverPath", "clinker.pythonPath", "clinker.allowAbsolutePaths"];

let server: ServerConnection;

export function activate(context: vscode.ExtensionContext): void {
  const fileRegistry = new FileRegistry();
  const resultDocuments = new ResultDocuments();
  // The language client owns the commands that lenses call. `clinker.run` is shown by `clinker.editor.run`, and so on.
  server = new ServerConnection(context, (command, args, next) => {
    const actionName = command.replace("clinker.", "");
    return actionName in actionByName
      ? vscode.commands.executeCommand(`clinker.editor.${actionName}`, ...args)
      : next(command, args);
  });
  const graphPanel = new GraphPanel(context, server);
  const previewPanel = new PreviewPanel(context, server);
  const testExplorer = new TestExplorer(server);
  const channelValuesView = new ChannelValuesView(server, resultDocuments);
  const debugSupport = new DebugSupport(server, fileRegistry);
  const restartServer = () => server.restart().catch(showException);

  const actionByName: Record<string, (target: CommandTarget) => unknown> = {
    run: (target) => runFile(server, target),
    dryRun: (target) => dryRunFile(server, target),
    explain: (target) => explainPlan(server, resultDocuments, target),
    selectChannel: (target) => selectChannel(server, target),
    createChannel: (target) => createChannel(server, target),
    convertChannel: (target) => convertChannel(server, target),
    channelValues: (target) => channelValuesView.showTable(target),
    test: (target) => testExplorer.runTarget(target),
    diff: (target) => compareOutputs(server, resultDocuments, target),
    trace: (target) => traceRows(server, resultDocuments, target),
    graph: (target) => graphPanel.show(target, previewPanel),
    preview: async (target) => (await ensureTrustAndEngine(server)) && previewPanel.show(target, graphPanel),
  };

  context.subscriptions.push(
    log,
    fileRegistry,
    testExplorer,
    channelValuesView,
    vscode.window.registerWebviewPanelSerializer("clinker.graph", graphPanel),
    vscode.window.registerWebviewPanelSerializer("clinker.preview", previewPanel),
    // The server's lens names this command, but only a client can start a debug session.
    registerCommand("clinker.debugTest", (target: CommandTarget) => testExplorer.debugTarget(target)),
    vscode.debug.registerDebugConfigurationProvider(DEBUG_TYPE, debugSupport),
    vscode.debug.registerDebugAdapterDescriptorFactory(DEBUG_TYPE, debugSupport),
    ...Object.entries(actionByName).map(([actionName, action]) =>
      registerCommand(`clinker.editor.${actionName}`, (argument?: CommandTarget | vscode.Uri) =>
        action(resolveTarget(argument, fileRegistry)),
      ),
    ),
    registerCommand("clinker.setVariables", ({ names }: { names: string[] }) => setVariables(server, names)),
    registerCommand("clinker.openFile", openFile),
    registerCommand("clinker.createExample", () => createExample(server)),
    registerCommand("clinker.createPipeline", (dataFile?: vscode.Uri) => createPipeline(server, dataFile)),
    registerCommand("clinker.installEngine", () => server.installEngine()),
    registerCommand("clinker.restartServer", restartServer),
    server.statusChanged.event((status) => fileRegistry.updateStatus(status)),
    fileRegistry.activeFileChanged.event(
      ({ uri, kind }) => KINDS_WITH_GRAPHS.includes(kind ?? "") && graphPanel.followTarget({ uri }),
    ),
    vscode.workspace.registerTextDocumentContentProvider(ResultDocuments.scheme, resultDocuments),
    vscode.tasks.registerTaskProvider("clinker", new CheckTaskProvider(server)),
    vscode.workspace.onDidGrantWorkspaceTrust(restartServer),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (SETTINGS_REQUIRING_RESTART.some((settingName) => change.affectsConfiguration(settingName)))
        void restartServer();
    }),
  );
}

export function deactivate(): Promise<void> {
  return server.stop();
}

function registerCommand<Argument>(commandId: string, action: (argument: Argument) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(commandId, async (argument: Argument) => {
    try {
      await action(argument);
    } catch (error) {
      showException(error);
    }
  });
}

/** A lens passes a target, a title button passes its file's URI, and the palette passes nothing. */
function resolveTarget(argument: CommandTarget | vscode.Uri | undefined, fileRegistry: FileRegistry): CommandTarget {
  if (argument && "uri" in argument) return argument;
  const uri = argument?.toString() ?? fileRegistry.activeFile?.uri;
  if (!uri) throw new UserError("Open a Clinker pipeline first.", CREATE_EXAMPLE_BUTTON);
  const editor = vscode.window.visibleTextEditors.find(({ document }) => document.uri.toString() === uri);
  const cursor = editor?.selection.active;
  return { uri, position: cursor && { line: cursor.line, character: cursor.character } };
}
