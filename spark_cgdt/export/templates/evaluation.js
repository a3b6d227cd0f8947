// The charts: of one class at a time with a cut-off to move, or of a regression's predictions.

const SIDE = 300;

function chart(id, across, up, marks, { low = 0, high = 1, guide = [[0, 0], [1, 1]] } = {}) {
  const x = (value) => Math.min(Math.max((value - low) / (high - low), 0), 1) * SIDE, y = (value) => SIDE - x(value);
  const path = (points) => points.map((point) => `${x(point[0]).toFixed(1)},${y(point[1]).toFixed(1)}`).join(" ");
  const digits = Math.min(21, 3 + Math.max(0, Math.ceil(Math.log10(Math.max(-low, high) / (high - low)))));
  const ticks = [0, 0.25, 0.5, 0.75, 1].flatMap((share) => {
    const text = (low + share * (high - low)).toLocaleString("en", { notation: high - low < 1e-3 ? "scientific" : "compact", maximumSignificantDigits: digits });
    return [
      drawn("path", { class: "grid", d: `M${SIDE * share} 0V${SIDE}M0 ${SIDE * share}H${SIDE}` }),
      drawn("text", { x: SIDE * share, y: SIDE + 17, "text-anchor": "middle" }, text),
      drawn("text", { x: -6, y: SIDE + 4 - SIDE * share, "text-anchor": "end" }, text),
    ];
  });
  byId(id).replaceChildren(...ticks,
    drawn("path", { class: "guide", d: `M${path(guide)}` }),
    drawn("text", { x: SIDE / 2, y: SIDE + 38, "text-anchor": "middle" }, across),
    drawn("text", { transform: `translate(-46 ${SIDE / 2}) rotate(-90)`, "text-anchor": "middle" }, up),
    drawn("g", { color: data.colours[chosenClass()] },
      ...(marks.line ? [drawn("polyline", { points: path(marks.line) })] : []),
      ...marks.dots.map(([first, second, radius]) => drawn("circle", { cx: x(first), cy: y(second), r: radius }))));
}

const sized = (points) => points.map(([first, second, rows]) => [first, second, 1.5 + 9 * Math.sqrt(rows / data.evaluation.weight)]);

function drawCutOff() {
  const { weight: rows, classes } = data.evaluation, { cutoffs, calibration } = classes[chosenClass()];
  const all = cutoffs.at(-1)[2], at = cutoffs.length - 1 - byId("cut-off").value;
  const recall = (hits) => (all ? hits / all : 0), [threshold, selected, hits] = cutoffs[at];
  const figures = {
    threshold: `${(Math.floor(threshold * 1e4) / 100).toFixed(2)}%`,
    selected: `${whole(selected)} (${percent(selected / rows)})`,
    precision: percent(hits / selected),
    recall: all ? percent(recall(hits)) : "n/a",
    lift: all ? (hits / selected / (all / rows)).toFixed(2) : "n/a",
  };
  for (const [name, text] of Object.entries(figures)) byId(`cut-${name}`).textContent = text;
  byId("cut-off").ariaValueText = figures.threshold;
  const curve = (point, ...start) => ({ line: [...start, ...cutoffs.map(point)], dots: [[...point(cutoffs[at]), 5]] });
  chart("gains", "share of all rows selected", "share of the class found", curve(([, n, found]) => [n / rows, recall(found)], [0, 0]));
  chart("precision-recall", "recall", "precision", curve(([, n, found]) => [recall(found), found / n]), { guide: [[0, all / rows], [1, all / rows]] });
  chart("roc", "false positive rate", "true positive rate", curve(([, n, found]) => [(n - found) / (rows - all || 1), recall(found)], [0, 0]));
  chart("calibration", "predicted probability", "share of rows in the class", { line: calibration, dots: sized(calibration) });
}

function drawEvaluation() {
  if (!data.evaluation) return;
  if (!hasClasses) {
    const { points, range: [low, high] } = data.evaluation;
    chart("predicted-actual", "predicted", "actual", { dots: sized(points) }, { low, high, guide: [[low, low], [high, high]] });
    return;
  }
  const { cutoffs, figures, threshold } = data.evaluation.classes[chosenClass()];
  byId("class-figures").textContent = figures;
  const firstSelected = cutoffs.length - Math.max(1, cutoffs.filter((cutoff) => cutoff[0] >= threshold).length);
  Object.assign(byId("cut-off"), { max: cutoffs.length - 1, value: firstSelected, oninput: drawCutOff });
  drawCutOff();
}
