// Time as a fraction of the timeline's width. A night spent waiting for a person would squeeze all
// the work into a sliver, so long stretches in which nothing worked are folded.

const FOLDED_SHARE = 0.12; // Of the time in which something worked.
const LEAST_FOLD_S = 2;

/** Maps times to fractions with `place`, and back with `timeAt`. `work` is a list of [from, to]. */
export function scaleOf(work, start, end) {
  const gaps = [];
  let reached = start;
  for (const [from, to] of [...work.toSorted((a, b) => a[0] - b[0]), [end, end]]) {
    if (from > reached) gaps.push([reached, from]);
    reached = Math.max(reached, to);
  }
  const total = (spans) => spans.reduce((sum, [from, to]) => sum + to - from, 0);
  const longest = Math.max((end - start - total(gaps)) * FOLDED_SHARE, LEAST_FOLD_S);
  const folds = gaps.filter(([from, to]) => to - from > longest);
  const width = end - start - total(folds) + folds.length * longest || 1;

  const place = (at) => {
    let offset = at - start;
    for (const [from, to] of folds) {
      if (at > from) offset -= (Math.min(at, to) - from) * (1 - longest / (to - from));
    }
    return Math.min(Math.max(offset / width, 0), 1);
  };
  const timeAt = (fraction) => {
    let at = start + fraction * width;
    for (const [from, to] of folds) {
      if (at > from) at += Math.min(at - from, longest) * ((to - from) / longest - 1);
    }
    return Math.min(at, end);
  };
  return { place, timeAt };
}
