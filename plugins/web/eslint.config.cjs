// The packages are in target/tools/js, which .ci/run names in NODE_PATH.
const { configs } = require("@eslint/js");
const { browser } = require("globals");

module.exports = [configs.recommended, { languageOptions: { sourceType: "script", globals: browser } }];
