// The leaves as segments, to be filtered and sorted.

const RULES_PER_PAGE = 100;
let rulesShown = RULES_PER_PAGE, sorting = { by: "rows", sign: -1 };

// On the training or the evaluation table: the share of a leaf's rows in the chosen class, or their mean.
function rateOf(rates) {
  if (!rates) return [-Infinity, "–"];
  const [, rate, text] = rates.find((one) => one[0] === chosenClass()) ?? [0, 0, "0.0%"];
  return [rate, text];
}

const RULE_FIGURES = {
  probability: (leaf) => shareOf(leaf, chosenClass()).slice(1),
  rows: (leaf) => [leaf.rows, whole(leaf.rows)],
  rate: (leaf) => rateOf(leaf.rates),
  "tested-rows": (leaf) => [leaf.tested_rows, whole(leaf.tested_rows)],
  "tested-rate": (leaf) => rateOf(leaf.tested_rates),
};
const sorters = [...document.querySelectorAll("[data-sort]")];

function ruleRow(leaf, wanted) {
  const options = { amongOthers: leaf.rule.length > 1, wanted };
  const rule = leaf.rule.flatMap((number, place) => [place ? " and " : "", ...spelled(number, toOpen, options)]);
  const link = Object.assign(button("link", String(leaf.id), null), { id: `rule-${leaf.id}`, ariaLabel: `Show leaf ${leaf.id} in the tree` });
  const row = make("tr", "",
    make("td", "number", link),
    make("td", "rule", ...(rule.length ? rule : ["always"])),
    ...(hasClasses ? [make("td", "predicted", coloured("i", leaf.shares[0][0]), answerOf(leaf))] : []),
    ...sorters.map((sorter) => {
      const cell = make("td", "number", RULE_FIGURES[sorter.dataset.sort](leaf)[1]);
      cell.dataset.title = sorter.textContent;
      return cell;
    }));
  row.onclick = () => goTo("tree", leaf);
  return row;
}

function drawRules(count = RULES_PER_PAGE) {
  const wanted = byId("search").value.trim().toLowerCase(), only = byId("predicts")?.value ?? "";
  const hasWanted = data.conditions.map((condition) =>
    !wanted || [data.columns[condition.column].name, ...itemsOf(condition)].some((text) => text.toLowerCase().includes(wanted)));
  const isFound = (leaf) => !wanted || leaf.rule.some((number) => hasWanted[number]) || answerOf(leaf).toLowerCase() === wanted;
  const key = (leaf) => RULE_FIGURES[sorting.by](leaf)[0];
  const matches = nodes
    .filter((node) => node.rule && isFound(node) && (only === "" || node.shares[0][0] === Number(only)))
    .sort((one, other) => sorting.sign * (key(one) - key(other)) || other.rows - one.rows);
  for (const name of document.querySelectorAll(".class-name")) name.textContent = data.classes[chosenClass()];
  for (const sorter of sorters) {
    sorter.parentNode.ariaSort = sorter.dataset.sort !== sorting.by ? "none" : sorting.sign < 0 ? "descending" : "ascending";
  }
  rulesShown = count;
  byId("rule-rows").replaceChildren();
  for (const leaf of matches.slice(0, count)) byId("rule-rows").append(ruleRow(leaf, wanted));
  byId("rule-count").textContent = counted(matches.length, "rule");
  byId("more-rules").hidden = matches.length <= count;
}

for (const sorter of sorters) {
  sorter.onclick = () => {
    sorting = { by: sorter.dataset.sort, sign: sorting.by === sorter.dataset.sort ? -sorting.sign : -1 };
    drawRules();
  };
}
for (const filter of document.querySelectorAll("#search, #predicts")) filter.oninput = () => drawRules();
byId("more-rules").onclick = () => drawRules(rulesShown + RULES_PER_PAGE);
