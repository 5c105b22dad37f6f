/** Supplies what a run needs besides valid text: workspace trust, the engine, variables' values and extras. */

import * as vscode from "vscode";
import { installPackages } from "./engine";
import { type NotificationButtons, showError } from "./messages";
import type { MissingPreconditions } from "./protocol";
import type { ServerConnection } from "./server";

/** Whether pipelines may run: the workspace is trusted and the engine is installed. Offers to install it. */
export async function ensureTrustAndEngine(server: ServerConnection): Promise<boolean> {
  if (!vscode.workspace.isTrusted) {
    showError("Clinker runs and previews pipelines only in a trusted workspace.", {
      "Manage Trust": () => vscode.commands.executeCommand("workbench.trust.manage"),
    });
    return false;
  }
  if ((await server.getInstallation()).hasEngine) return true;
  const installPrompt = "Reading data needs the Clinker engine. Install it from PyPI into a private environment?";
  return (await vscode.window.showInformationMessage(installPrompt, "Install")) !== undefined && server.installEngine();
}

/** A button for each missing precondition. It calls `retry` once the user has supplied it. */
export function createPreconditionButtons(
  server: ServerConnection,
  { missingVariables, missingExtras, installCommand }: MissingPreconditions,
  retry: () => Promise<void>,
): NotificationButtons {
  const buttons: NotificationButtons = {};
  if (missingVariables.length > 0) {
    buttons["Set Values…"] = async () => (await setVariables(server, missingVariables)) && retry();
    buttons["Set Secrets…"] = async () => (await promptAndAddSecrets(server, missingVariables)) && retry();
  }
  if (missingExtras.length > 0) {
    // With no engine there is no command yet. The retry then offers the extras.
    buttons.Install = async () =>
      (await ensureTrustAndEngine(server)) &&
      (!installCommand || (await installPackages(`Installing ${missingExtras.join(", ")}`, [installCommand]))) &&
      retry();
  }
  return buttons;
}

/** Prompts for each value, and stores it in the setting `clinker.env`. Resolves to false if the user cancels. */
export async function setVariables(server: ServerConnection, variableNames: string[]): Promise<boolean> {
  const valueByName = await promptForValues(variableNames, {
    prompt: "Saved as plain text in the setting clinker.env.",
  });
  if (!valueByName) return false;
  const settings = vscode.workspace.getConfiguration("clinker");
  const isGlobal = !vscode.workspace.workspaceFolders;
  const storedValues = settings.inspect<object>("env")?.[isGlobal ? "globalValue" : "workspaceValue"];
  await settings.update("env", { ...storedValues, ...valueByName }, isGlobal);
  await server.pushSettings();
  return true;
}

async function promptAndAddSecrets(server: ServerConnection, variableNames: string[]): Promise<boolean> {
  const prompt = "Never saved or displayed. It lasts until this window closes.";
  const valueByName = await promptForValues(variableNames, { prompt, password: true });
  if (valueByName) await server.addSecrets(valueByName);
  return valueByName !== undefined;
}

async function promptForValues(
  variableNames: string[],
  options: vscode.InputBoxOptions,
): Promise<Record<string, string> | undefined> {
  const valueByName: Record<string, string> = {};
  for (const name of variableNames) {
    const value = await vscode.window.showInputBox({ ...options, title: `Value of ${name}`, ignoreFocusOut: true });
    if (value === undefined) return undefined;
    valueByName[name] = value;
  }
  return valueByName;
}
