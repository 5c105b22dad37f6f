// Reads {yaml, texts: [[scope, text]]} as JSON, and prints each text's tokens as [text, scopes].
// `yaml` lists the files of the YAML grammar to inject into.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import oniguruma from "vscode-oniguruma";
import textmate from "vscode-textmate";

const { yaml: yamlGrammarFiles, texts: scopedTexts } = JSON.parse(readFileSync(0, "utf8"));
const cxlGrammarFiles = ["cxl", "cxl-in-yaml"].map((name) => new URL(`../../grammars/textmate/${name}.tmLanguage.json`, import.meta.url));
const grammars = [...yamlGrammarFiles, ...cxlGrammarFiles].map((file) => JSON.parse(readFileSync(file, "utf8")));

await oniguruma.loadWASM(readFileSync(createRequire(import.meta.url).resolve("vscode-oniguruma/release/onig.wasm")));
const registry = new textmate.Registry({
  onigLib: Promise.resolve(oniguruma),
  loadGrammar: async (scope) => grammars.find(({ scopeName }) => scopeName === scope),
  getInjections: (scope) => (scope === "source.yaml" ? ["cxl.injection.yaml"] : []),
});

async function tokenizeText([scope, text]) {
  const grammar = await registry.loadGrammar(scope);
  let previousRuleStack = textmate.INITIAL;
  return text.split("\n").flatMap((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, previousRuleStack);
    previousRuleStack = ruleStack;
    return tokens.map(({ startIndex, endIndex, scopes }) => [line.slice(startIndex, endIndex), scopes]);
  });
}

console.log(JSON.stringify(await Promise.all(scopedTexts.map(tokenizeText))));
