import js from "@eslint/js";
import globals from "globals";
import ts from "typescript-eslint";

export default [
  { ignores: ["target", "**/dist", "**/schema.ts"] },
  js.configs.recommended,
  ...ts.configs.strict,
  { languageOptions: { globals: globals.browser } },
  { files: ["**/test/**", "testbed/**"], languageOptions: { globals: globals.node } },
];
