// The tabs, the browser's history, and printing.

const tabs = [...document.querySelectorAll("nav button")];
let tab = tabs[0].dataset.tab;

function showTab(name) {
  tab = name;
  for (const one of tabs) {
    one.ariaPressed = one.dataset.tab === name;
    byId(one.dataset.tab).hidden = one.dataset.tab !== name;
  }
  document.body.dataset.shown = name;
  if (name === "tree") drawLines();
  if (name === "diagram") drawDiagram();
}

function goTo(name, node) {
  // A notebook's history is not ours to fill.
  if (window === window.top && name !== tab) {
    history.replaceState({ tab, rule: node?.id }, "");
    history.pushState({ tab: name }, "");
  }
  showTab(name);
  if (node) {
    select(node);
    scroller.focus();
  }
}

function showTree(place) {
  chooseTree(place);
  startOutline();
  drawRules();
  showTab(tab);
}

function drawForPrint(isPrinting) {
  byId("printed").replaceChildren();
  for (const node of isPrinting ? depthFirst(() => true) : []) byId("printed").append(lineOf(node));
  drawRules(isPrinting ? Infinity : RULES_PER_PAGE);
  if (isPrinting) drawDiagram();
}

window.onpopstate = ({ state }) => {
  showTab(state?.tab ?? tabs[0].dataset.tab);
  byId(`rule-${state?.rule}`)?.focus();
};
window.onbeforeprint = () => drawForPrint(true);
window.onafterprint = () => drawForPrint(false);
window.matchMedia("print").onchange = ({ matches }) => drawForPrint(matches);
for (const one of tabs) one.onclick = () => goTo(one.dataset.tab);
byId("member")?.addEventListener("change", ({ target }) => showTree(Number(target.value)));
byId("class")?.addEventListener("change", () => {
  sorting = { by: "probability", sign: -1 };
  drawRules();
  drawEvaluation();
});
showTree(0);
drawEvaluation();
