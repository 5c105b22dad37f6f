/** The Test Explorer: lists the workspace's Clinker tests, and runs or debugs them. */

import * as vscode from "vscode";
import { debugTest } from "./debugging";
import { normalizeUri, toRange } from "./files";
import { createCommandButton, getErrorMessage, log, UserError } from "./messages";
import { ensureTrustAndEngine } from "./preconditions";
import type { TestListing, TestResult, TestTarget } from "./protocol";
import type { ServerConnection } from "./server";

export class TestExplorer implements vscode.Disposable {
  private readonly controller = vscode.tests.createTestController("clinker", "Clinker");
  private readonly watcher = vscode.workspace.createFileSystemWatcher("**/*.test.{yaml,yml}");
  private readonly runProfile: vscode.TestRunProfile;
  private readonly debugProfile: vscode.TestRunProfile;
  private readonly subscriptions: vscode.Disposable[];

  constructor(private readonly server: ServerConnection) {
    const { controller, watcher } = this;
    const { Run, Debug } = vscode.TestRunProfileKind;
    const discoverTests = (uri?: string) => this.discoverTests(uri).catch((error) => log.warn(getErrorMessage(error)));
    controller.resolveHandler = () => discoverTests();
    controller.refreshHandler = () => discoverTests();
    this.runProfile = controller.createRunProfile("Run", Run, (request, token) => this.runTests(request, token), true);
    this.runProfile.supportsContinuousRun = true;
    this.debugProfile = controller.createRunProfile("Debug", Debug, (request) => this.debugFirstTest(request), true);
    this.subscriptions = [
      controller,
      watcher,
      watcher.onDidCreate((uri) => discoverTests(uri.toString())),
      watcher.onDidChange((uri) => discoverTests(uri.toString())),
      watcher.onDidDelete((uri) => controller.items.delete(uri.toString())),
      server.statusChanged.event(({ uri, kind }) => kind === "test" && discoverTests(uri)),
      server.testResultsChanged.event((results) => this.updateFileItem(results)),
    ];
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }

  /** Runs the tests that a lens names, or all tests of a test file or of the file that they target. */
  async runTarget({ uri, names }: TestTarget): Promise<void> {
    const items = await this.findTestItems(uri, names);
    if (items.length === 0) {
      const buttons = createCommandButton("Open the Preview", "clinker.editor.preview", { uri });
      throw new UserError("This file has no tests. Select a row in the preview to create one.", buttons);
    }
    await this.runTests(new vscode.TestRunRequest(items, undefined, this.runProfile));
  }

  async debugTarget({ uri, name }: TestTarget): Promise<void> {
    await this.debugFirstTest(
      new vscode.TestRunRequest(await this.findTestItems(uri, [name ?? ""]), undefined, this.debugProfile),
    );
  }

  private async findTestItems(uri: string, names: string[] | undefined): Promise<vscode.TestItem[]> {
    const listings = await this.server.executeCommand("clinker.tests", { uri });
    const tests = listings.flatMap((listing) => listTestItems(this.updateFileItem(listing).children));
    return names ? tests.filter(({ label }) => names.includes(label)) : tests;
  }

  private async discoverTests(uri?: string): Promise<void> {
    const listings = await this.server.executeCommand("clinker.tests", { uri });
    const items = listings.map((listing) => this.updateFileItem(listing));
    if (!uri) this.controller.items.replace(items);
  }

  /** An item's id is its name, so its results are retained while the file is edited. */
  private updateFileItem({ uri, tests }: TestListing): vscode.TestItem {
    const { controller } = this;
    const [fileId, fileUri] = [normalizeUri(uri), vscode.Uri.parse(uri)];
    const fileItem =
      controller.items.get(fileId) ??
      controller.createTestItem(fileId, vscode.workspace.asRelativePath(fileUri), fileUri);
    const childEntries = tests.map(({ name, range }) => {
      const testItem = fileItem.children.get(name) ?? controller.createTestItem(name, name, fileUri);
      testItem.range = toRange(range);
      return [name, testItem] as const;
    });
    fileItem.children.replace([...new Map(childEntries).values()]);
    controller.items.add(fileItem);
    return fileItem;
  }

  private getRequestedTests({ include, exclude = [] }: vscode.TestRunRequest): vscode.TestItem[] {
    const rootItems = (include ?? listTestItems(this.controller.items)).filter((item) => !exclude.includes(item));
    const tests = rootItems.flatMap((item) => (item.parent ? [item] : listTestItems(item.children)));
    return tests.filter((item) => !exclude.includes(item));
  }

  private async runTests(request: vscode.TestRunRequest, token?: vscode.CancellationToken): Promise<void> {
    if (!(await ensureTrustAndEngine(this.server))) return;
    if (request.continuous && token) this.recordLiveResults(request, token);
    const testRun = this.controller.createTestRun(request);
    const tests = this.getRequestedTests(request);
    for (const test of tests) testRun.enqueued(test);
    for (const uri of new Set(tests.map((test) => String(test.uri)))) {
      if (testRun.token.isCancellationRequested) break;
      const fileTests = tests.filter((test) => String(test.uri) === uri);
      for (const test of fileTests) testRun.started(test);
      try {
        const target = { uri, names: fileTests.map(({ label }) => label) };
        const results = await this.server.executeCommand("clinker.test", target, {
          token: testRun.token,
          reportProgress: () => {},
        });
        // The terminal would wrap a table of rows, so those are shown as a diff instead.
        for (const { status, name } of results.tests) testRun.appendOutput(`${status}: ${name}\r\n`);
        recordResults(testRun, fileTests, results.tests);
      } catch (error) {
        const message = new vscode.TestMessage(getErrorMessage(error));
        for (const test of testRun.token.isCancellationRequested ? [] : fileTests) testRun.errored(test, message);
      }
    }
    testRun.end();
  }

  /** The server reruns an open test file after each edit. A continuous run records those results. */
  private recordLiveResults(request: vscode.TestRunRequest, token: vscode.CancellationToken): void {
    const subscription = this.server.testResultsChanged.event(({ uri, tests: results }) => {
      const tests = this.getRequestedTests(request).filter((test) => String(test.uri) === normalizeUri(uri));
      if (tests.length === 0) return;
      const testRun = this.controller.createTestRun(request, undefined, false);
      recordResults(testRun, tests, results);
      testRun.end();
    });
    token.onCancellationRequested(() => subscription.dispose());
  }

  private async debugFirstTest(request: vscode.TestRunRequest): Promise<void> {
    const [test, ...otherTests] = this.getRequestedTests(request);
    if (!test?.uri) return;
    if (otherTests.length > 0) void vscode.window.showInformationMessage("Only the first selected test is debugged.");
    await debugTest(test.uri, test.label);
  }
}

function listTestItems(collection: vscode.TestItemCollection): vscode.TestItem[] {
  return [...collection].map(([, item]) => item);
}

function recordResults(testRun: vscode.TestRun, tests: vscode.TestItem[], results: TestResult[]): void {
  for (const test of tests) {
    const result = results.find(({ name }) => name === test.label);
    if (!result) testRun.skipped(test);
    else if (result.status === "passed") testRun.passed(test, result.durationMs);
    else
      testRun[result.status === "failed" ? "failed" : "errored"](
        test,
        createFailureMessages(test, result),
        result.durationMs,
      );
  }
}

/** A message is a plain string, so cell values are never rendered as Markdown. */
function createFailureMessages({ uri }: vscode.TestItem, result: TestResult): vscode.TestMessage[] {
  const failures: TestResult["failures"] = result.failures.length > 0 ? result.failures : [result];
  return failures.map(({ message, range, diff }) => {
    const testMessage = diff ? vscode.TestMessage.diff(message, ...diff) : new vscode.TestMessage(message);
    return Object.assign(testMessage, { location: uri && new vscode.Location(uri, toRange(range)) });
  });
}
