/** Selects, creates and converts channels, and shows each variable's value in all of them. */

import * as vscode from "vscode";
import { log, UserError } from "./messages";
import type { ChannelChange, CommandTarget } from "./protocol";
import { getFileName, type ResultDocuments } from "./run-commands";
import type { ServerConnection } from "./server";

const VALUES_RESULT_SUFFIX = "channels";

export async function selectChannel(server: ServerConnection, { uri }: CommandTarget): Promise<void> {
  const channels = await server.executeCommand("clinker.channels", { uri });
  const noChannelItem = { label: "No channel", description: "the pipeline as written", channel: null };
  const separatorItem = { label: "", kind: vscode.QuickPickItemKind.Separator, channel: null };
  const showValuesItem = { label: "$(table) Show the values by channel", channel: null };
  const createChannelItem = { label: "$(add) Create a channel…", channel: null };
  const selectedItem = await vscode.window.showQuickPick(
    [noChannelItem, ...channels, separatorItem, showValuesItem, createChannelItem],
    {
      title: `Channel for ${getFileName(uri)}`,
    },
  );
  if (selectedItem === showValuesItem) {
    await vscode.commands.executeCommand("clinker.editor.channelValues", { uri });
  } else if (selectedItem === createChannelItem) {
    const channel = await createChannel(server, { uri });
    if (channel) await server.executeCommand("clinker.selectChannel", { uri, channel });
  } else if (selectedItem) {
    await server.executeCommand("clinker.selectChannel", { uri, channel: selectedItem.channel });
  }
}

/** Resolves to the new channel's id, or to undefined if the user cancels. Prompts again after a rejected name. */
export async function createChannel(server: ServerConnection, { uri }: CommandTarget): Promise<string | undefined> {
  const inputOptions = { title: "Name of the new channel", placeHolder: "acme", ignoreFocusOut: true };
  let name = await vscode.window.showInputBox(inputOptions);
  while (name) {
    try {
      const channelChange = await server.executeCommand("clinker.createChannel", { uri, name });
      await saveAndOpenOverlay(channelChange);
      return channelChange.channel;
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      name = await vscode.window.showInputBox({ ...inputOptions, value: name, prompt: error.message });
    }
  }
  return undefined;
}

export async function convertChannel(server: ServerConnection, { uri }: CommandTarget): Promise<void> {
  await saveAndOpenOverlay(await server.executeCommand("clinker.convertChannel", { uri }));
}

/** The files refer to each other, so none may be left unsaved. */
async function saveAndOpenOverlay({ uri, changedUris }: ChannelChange): Promise<void> {
  for (const changedUri of changedUris) {
    await (await vscode.workspace.openTextDocument(vscode.Uri.parse(changedUri))).save();
  }
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), { preview: false });
}

/** The table of values by channel. While it is open, saving any file refreshes it. */
export class ChannelValuesView implements vscode.Disposable {
  private displayedUri: string | undefined;
  private readonly saveSubscription = vscode.workspace.onDidSaveTextDocument(() => this.refreshTable().catch(log.warn));

  constructor(
    private readonly server: ServerConnection,
    private readonly resultDocuments: ResultDocuments,
  ) {}

  async showTable({ uri }: CommandTarget): Promise<void> {
    this.displayedUri = uri;
    await this.resultDocuments.showResult(uri, VALUES_RESULT_SUFFIX, await this.loadTableText(uri));
  }

  dispose(): void {
    this.saveSubscription.dispose();
  }

  private async refreshTable(): Promise<void> {
    const { displayedUri: uri, resultDocuments } = this;
    if (uri && resultDocuments.isOpen(uri, VALUES_RESULT_SUFFIX)) {
      resultDocuments.updateResult(uri, VALUES_RESULT_SUFFIX, await this.loadTableText(uri));
    }
  }

  private async loadTableText(uri: string): Promise<string> {
    return (await this.server.executeCommand("clinker.channelValues", { uri })).text;
  }
}
