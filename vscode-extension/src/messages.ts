/** Notifications. VS Code renders `[label](command:...)` as a link, so text from files goes through `escapeLinks`. */

import * as path from "node:path";
import * as vscode from "vscode";

const MAX_LIST_CHARACTERS = 650;

export const log = vscode.window.createOutputChannel("Clinker", { log: true });

/** The action of each button of a notification, by its title. */
export type NotificationButtons = Record<string, () => unknown>;

export const SHOW_LOG_BUTTON: NotificationButtons = { "Show the Log": () => log.show() };
export const RESTART_BUTTON = createCommandButton("Restart the Server", "clinker.restartServer");
export const CREATE_EXAMPLE_BUTTON = createCommandButton("Create an Example Project", "clinker.createExample");

/** An error whose message is written for the user. The text of any other error goes only to the log. */
export class UserError extends Error {
  constructor(
    message: string,
    readonly buttons: NotificationButtons = {},
  ) {
    super(message);
  }
}

export function createCommandButton(title: string, command: string, ...args: unknown[]): NotificationButtons {
  return { [title]: () => vscode.commands.executeCommand(command, ...args) };
}

export function escapeLinks(text: string): string {
  return text.replaceAll("](", "] (");
}

export function formatFileLink(filePath: string): string {
  const encodedArguments = encodeURIComponent(JSON.stringify([filePath]))
    .replaceAll("(", "%28")
    .replaceAll(")", "%29");
  return `[${path.basename(filePath).replace(/[[\]]/g, " ")}](command:clinker.openFile?${encodedArguments})`;
}

export function formatCount(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Lists the items that fit, since VS Code truncates a long notification, even inside a link. */
export function formatList(items: string[]): string {
  let characterCount = 0;
  const visibleItems = items.filter((item, index) => {
    characterCount += item.length;
    return index === 0 || characterCount < MAX_LIST_CHARACTERS;
  });
  return (
    visibleItems.join(", ") +
    (visibleItems.length < items.length ? ` and ${items.length - visibleItems.length} more` : "")
  );
}

export function getErrorMessage(error: unknown): string {
  if (error instanceof UserError) return error.message;
  log.error(error instanceof Error ? error : String(error));
  return "Clinker had an unexpected error. Its log has the details.";
}

/** Shows an error with buttons, and runs the action of the chosen one. */
export function showError(message: string, buttons: NotificationButtons): void {
  Promise.resolve(vscode.window.showErrorMessage(escapeLinks(message), ...Object.keys(buttons)))
    .then((title) => title && buttons[title]?.())
    .catch(showException);
}

export function showException(error: unknown): void {
  showError(getErrorMessage(error), error instanceof UserError ? error.buttons : SHOW_LOG_BUTTON);
}
