// Which files a task may change, decided inside an agent. confinement.py has the same rule.

import { lstatSync, realpathSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";

export const { access, folder, names, refusal } = JSON.parse(process.env.CRECHE_CONFINEMENT);

// `path` is absolute and has no `..`. The agent must write to that very path.
export function mayEdit(path) {
  try {
    const real = realpathSync(folder);
    const tops = [folder, real].filter((top) => path.startsWith(`${top}/`));
    const places = [relative(real, followed(path)), ...tops.map((top) => relative(top, path))];
    return access === "edit" && places.every(isOrdinary);
  } catch {
    return false; // As for a link to nowhere, which a write would follow.
  }
}

function followed(path) {
  const exists = lstatSync(path, { throwIfNoEntry: false });
  return exists ? realpathSync(path) : join(followed(dirname(path)), basename(path));
}

function isOrdinary(place) {
  return !["..", ...names].some((name) => `/${place.toLowerCase()}/`.includes(`/${name}/`));
}
