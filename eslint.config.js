import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build*/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, Chart: "readonly" } },
    rules: {
      "max-len": ["error", { code: 140 }],
      // Users' text must stay text.
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
];
