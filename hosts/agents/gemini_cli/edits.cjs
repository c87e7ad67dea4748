// Refuses a write that reaches a forbidden file by a link, or by Gemini CLI's search for a name.
// Its policy sees only the path that the model gave.

const { promises, realpathSync } = require("node:fs");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");

const DRAFT = /\.[0-9a-f-]{36}\.tmp$/; // It writes beside the real path, and then renames.

module.exports = function confineWrites(ownFolder) {
  const { writeFile } = promises;
  promises.writeFile = async (file, ...rest) => {
    const rule = pathToFileURL(join(__dirname, "..", "confinement.js"));
    const { folder, mayEdit, refusal } = await import(rule);
    const path = String(file).replace(DRAFT, "");
    const isInProject = path.startsWith(`${realpathSync(folder)}/`);
    if (isInProject && !path.startsWith(`${ownFolder}/`) && !mayEdit(path)) throw new Error(refusal);
    return writeFile(file, ...rest);
  };
};
