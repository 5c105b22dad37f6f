/** The language server's life cycle, and typed access to its commands. */

import * as vscode from "vscode";
import {
  CloseAction,
  DidChangeConfigurationNotification,
  ErrorAction,
  ErrorCodes,
  ExecuteCommandRequest,
  LanguageClient,
  type LanguageClientOptions,
  LSPErrorCodes,
  type Middleware,
  ResponseError,
  RevealOutputChannelOn,
  State,
  WorkDoneProgress,
} from "vscode-languageclient/node";
import { EngineEnvironment } from "./engine";
import { log, RESTART_BUTTON, SHOW_LOG_BUTTON, showError, showException, UserError } from "./messages";
import { findInstallation, type Installation } from "./programs";
import type { CommandSignatures, FileStatus, TestListing, TestResult } from "./protocol";

/** A server that crashes again within this interval is not restarted. */
const MIN_CRASH_INTERVAL_MS = 60_000;
const DISCONNECTION_CODES = [ErrorCodes.PendingResponseRejected, ErrorCodes.ConnectionInactive];
/** The codes with which the server sends a message for the user. */
const USER_ERROR_CODES = [LSPErrorCodes.RequestFailed, ErrorCodes.InvalidParams];

export class DisconnectionError extends UserError {
  constructor() {
    super("The Clinker server stopped before this finished. Try again.");
  }
}

export interface ProgressListener {
  token: vscode.CancellationToken;
  reportProgress(message: string | undefined): void;
}

/** Logs the library's errors without showing them, since the extension shows its own actionable messages. */
class LoggingLanguageClient extends LanguageClient {
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}

export class ServerConnection {
  readonly statusChanged = new vscode.EventEmitter<FileStatus>();
  /** Fires with a file's URI when its preview has been refreshed. */
  readonly previewChanged = new vscode.EventEmitter<string>();
  /** Fires after the server has rerun an open test file. */
  readonly testResultsChanged = new vscode.EventEmitter<TestListing<TestResult>>();
  /** Environment variables that the user has entered, which exist only in memory. */
  readonly secrets: Record<string, string> = {};
  private readonly engineEnvironment: EngineEnvironment;
  private connection: Promise<{ client: LanguageClient; installation: Installation }>;
  private readonly pendingRequestRejectors = new Set<(error: Error) => void>();
  private pendingInstall: Promise<boolean> | undefined;
  /** Undefined while the server starts, when a crash is reported by the start itself. */
  private lastCrashTime: number | undefined;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly commandMiddleware: Middleware["executeCommand"],
  ) {
    this.engineEnvironment = new EngineEnvironment(context);
    this.connection = this.start();
    this.connection.catch(showException);
  }

  async getInstallation(): Promise<Installation> {
    return (await this.connection).installation;
  }

  async restart(): Promise<void> {
    this.connection = this.stop().then(() => this.start());
    await this.connection;
  }

  async stop(): Promise<void> {
    const rejectors = [...this.pendingRequestRejectors];
    // A server that never started has nothing to stop.
    await this.connection.then(({ client }) => client.dispose()).catch(() => undefined);
    // If the server does not shut down in time, the library kills it and leaves its requests pending.
    for (const reject of rejectors) reject(new DisconnectionError());
  }

  /** Installs the engine and restarts the server from it. Resolves to false when the user cancels. */
  installEngine(): Promise<boolean> {
    const installAndRestart = async () => {
      if (!this.engineEnvironment.serverPath && !(await this.engineEnvironment.install())) return false;
      await this.restart();
      return true;
    };
    this.pendingInstall ??= installAndRestart().finally(() => {
      this.pendingInstall = undefined;
    });
    return this.pendingInstall;
  }

  async executeCommand<Name extends keyof CommandSignatures>(
    command: Name,
    argument: CommandSignatures[Name][0],
    progressListener?: ProgressListener,
  ): Promise<CommandSignatures[Name][1]> {
    const connection = this.connection;
    const { client } = await connection;
    if (client.state === State.Stopped) throw new UserError("The Clinker server has stopped.", RESTART_BUTTON);
    const workDoneToken = progressListener && crypto.randomUUID();
    const progressSubscription =
      workDoneToken &&
      client.onProgress(WorkDoneProgress.type, workDoneToken, ({ message }) =>
        progressListener.reportProgress(message),
      );
    let rejectRequest = (_error: Error) => {};
    try {
      const request = { command, arguments: [argument], workDoneToken };
      return await new Promise((resolve, reject) => {
        rejectRequest = reject;
        this.pendingRequestRejectors.add(reject);
        client.sendRequest(ExecuteCommandRequest.type, request, progressListener?.token).then(resolve, reject);
      });
    } catch (error) {
      if (this.connection !== connection || hasErrorCode(error, DISCONNECTION_CODES)) throw new DisconnectionError();
      throw hasErrorCode(error, USER_ERROR_CODES) ? new UserError(error.message) : error;
    } finally {
      this.pendingRequestRejectors.delete(rejectRequest);
      progressSubscription?.dispose();
    }
  }

  /** Sends the settings now. After the client's own notification the server would pull them too late. */
  async pushSettings(): Promise<void> {
    const { client } = await this.connection;
    await client.sendNotification(DidChangeConfigurationNotification.type, { settings: { clinker: getSettings() } });
  }

  /** The server masks the values of its own environment, so it is restarted with these. */
  addSecrets(valueByName: Record<string, string>): Promise<void> {
    Object.assign(this.secrets, valueByName);
    return this.restart();
  }

  private async start() {
    const installation = await findInstallation(
      this.context.asAbsolutePath("dist/server"),
      this.engineEnvironment.serverPath,
    );
    const { command, args, env } = installation.server;
    log.info(`Starting ${[command, ...args].join(" ")}`);
    const options = { cwd: this.context.extensionPath, env: { ...process.env, ...this.secrets, ...env } };
    const client = new LoggingLanguageClient(
      "clinker",
      "Clinker",
      { command, args, options },
      this.buildClientOptions(),
    );
    client.onNotification("clinker/status", (status: FileStatus) => this.statusChanged.fire(status));
    client.onNotification("clinker/previewChanged", ({ uri }: { uri: string }) => this.previewChanged.fire(uri));
    client.onNotification("clinker/testResults", (results) => this.testResultsChanged.fire(results));
    this.lastCrashTime = undefined;
    await client.start().catch(() => {
      const message = `The Clinker server did not start. Its log says why. The program was ${command}.`;
      throw new UserError(message, { ...SHOW_LOG_BUTTON, ...RESTART_BUTTON });
    });
    this.lastCrashTime = 0;
    return { client, installation };
  }

  private buildClientOptions(): LanguageClientOptions {
    return {
      documentSelector: [
        ...["yaml", "cxl"].flatMap((language) => ["file", "untitled"].map((scheme) => ({ scheme, language }))),
        { scheme: "file", pattern: "**/clinker.toml" },
      ],
      initializationOptions: () => ({ showsResults: true, clinker: getSettings() }),
      diagnosticCollectionName: "clinker",
      outputChannel: log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
      errorHandler: { error: () => ({ action: ErrorAction.Continue }), closed: () => this.handleCrash() },
      middleware: {
        executeCommand: this.commandMiddleware,
        workspace: {
          configuration: ({ items }) => items.map(getSettings),
          // The notification has no settings, so the server requests them.
          didChangeConfiguration: (_sections, next) => next(undefined),
        },
      },
    };
  }

  private handleCrash() {
    const previousCrashTime = this.lastCrashTime;
    if (previousCrashTime === undefined) return { action: CloseAction.DoNotRestart, handled: true };
    this.lastCrashTime = Date.now();
    if (this.lastCrashTime - previousCrashTime > MIN_CRASH_INTERVAL_MS)
      return { action: CloseAction.Restart, handled: true };
    showError("The Clinker server keeps stopping. Check its log for the cause, then restart it.", {
      ...SHOW_LOG_BUTTON,
      ...RESTART_BUTTON,
    });
    return { action: CloseAction.DoNotRestart, handled: true };
  }
}

function hasErrorCode(error: unknown, codes: number[]): error is ResponseError {
  return error instanceof ResponseError && codes.includes(error.code);
}

function getSettings(): object {
  // A preview runs the workspace's pipelines, so it is off until the workspace is trusted.
  const restrictions = vscode.workspace.isTrusted ? {} : { preview: { enabled: false } };
  return { ...vscode.workspace.getConfiguration().get("clinker"), ...restrictions };
}
