// The tree as lines, of which only those in view are in the page, and the selected node.

const FIRST_LINES = 40, FIRST_DEPTH = 3;
const scroller = byId("scroller");
const lineHeight = () => parseFloat(getComputedStyle(scroller).getPropertyValue("--line"));
let lines = [], selected = null;

function lineOf(node) {
  const rails = make("span", "rails");
  rails.style.setProperty("--depth", node.depth);
  const toggle = make("span", "toggle", node.children.length ? (node.open ? "▾" : "▸") : node.below ? "…" : "");
  const figures = make("span", "line-figures", ...(node.overruled ? [make("span", "badge", "lookahead")] : []),
    make("span", "answer", answerOf(node)),
    ...(hasClasses ? [make("span", "share", node.shares[0][2])] : []),
    classBar(node),
    make("span", "rows", counted(node.rows, "row")));
  return make("div", node.below ? "line" : "line leaf", rails, toggle, make("span", "line-text", make("span", "test", testOf(node)), figures));
}

function drawLines() {
  const height = lineHeight(), first = Math.max(0, Math.floor(scroller.scrollTop / height) - 10);
  const inView = lines.slice(first, first + Math.ceil(window.innerHeight / height) + 20);
  byId("lines").style.height = `${lines.length * height}px`;
  byId("lines").replaceChildren(...inView.map((node, offset) => {
    const line = Object.assign(lineOf(node), { id: `node-${node.id}`, title: testOf(node), role: "treeitem" });
    Object.assign(line, { ariaLevel: node.depth + 1, ariaSelected: node === selected });
    if (node.children.length) line.ariaExpanded = Boolean(node.open);
    line.style.top = `${(first + offset) * height}px`;
    line.onclick = (event) => {
      node.open = !(event.target.className === "toggle" && node.open);
      select(node);
    };
    return line;
  }));
}

function select(node) {
  selected = node;
  for (let above = node.parent; above; above = above.parent) above.open = true;
  lines = depthFirst((one) => one.open);
  byId("in-view").textContent = `${whole(lines.length)} of ${counted(root.below + 1, "node")} listed`;
  drawLines();
  const top = lines.indexOf(node) * lineHeight();
  scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + lineHeight() - scroller.clientHeight));
  scroller.setAttribute("aria-activedescendant", `node-${node.id}`);
  drawLines();
  byId("detail").replaceChildren(...summaryOf(node), ...(node.below ? choiceOf(node) : []), ...pathOf(node));
}

function startOutline() {
  for (const node of heaviest(FIRST_LINES, FIRST_DEPTH)) node.open = true;
  select(root);
}

function openAll(open) {
  for (const node of nodes) node.open = open || node === root;
  select(open ? selected : root);
}

scroller.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, ArrowLeft: 0, ArrowRight: 0 }[event.key];
  if (step === undefined) return;
  event.preventDefault();
  const leaves = event.key === "ArrowLeft" && !(selected.open && selected.children.length);
  if (!step) selected.open = event.key === "ArrowRight";
  select((leaves ? selected.parent : lines[lines.indexOf(selected) + step]) ?? selected);
};
scroller.onscroll = window.onresize = drawLines;
byId("open-all").onclick = () => openAll(true);
byId("close-all").onclick = () => openAll(false);

function summaryOf(node) {
  const title = `${node.below ? "Node" : "Leaf"} ${node.id}: ${counted(node.rows, "row")}, ${percent(node.rows / root.rows)} of all`
    + ("weight" in node ? `; weight ${whole(node.weight)}` : "");
  const shares = hasClasses
    ? node.shares.map(([place, , text]) => make("span", "", coloured("i", place), `${data.classes[place]} ${text}`))
    : [`Predicts ${node.mean}`];
  return [make("h2", "", title), classBar(node), make("div", "legend", ...shares)];
}

function pathOf(node) {
  const steps = [];
  for (let step = node; step.parent; step = step.parent) steps.unshift(make("li", "", ...spelled(step.test, toOpen)));
  return steps.length ? [make("h2", "", "How a row gets here"), make("ol", "", ...steps)] : [];
}

function choiceOf(node) {
  if (!node.children.length) return [make("p", "muted", `${counted(node.below, "node")} below are not on this page.`)];
  const parts = [make("h2", "", `Why split on ${data.columns[node.column].title}`), make("p", "reason", node.reason)];
  if (node.rivals) parts.push(...rivalsOf(node));
  if ("stops" in node) parts.push(make("p", "", `A row stops here, uncovered, if ${node.stops}.`));
  return parts;
}

function rivalsOf(node) {
  const assessed = node.rivals[0].slice(2).some((figure) => figure !== null);
  const headings = assessed ? data.headings : data.headings.slice(0, 1);
  const text = (figure, heading) => (hasClasses ? figure.toFixed(heading.startsWith("B_") ? 0 : 4) : figure.toPrecision(4));
  const cell = (figure, heading) => make("td", "number", figure === null ? "–" : text(figure, heading));
  const rows = node.rivals.map(([column, ...figures], rank) => make("tr", rank ? "" : "winner",
    make("td", "", data.columns[column].title), ...headings.map((heading, place) => cell(figures[place], heading))));
  const head = make("tr", "", make("th", "", "Column"), ...headings.map((heading) => make("th", "number", heading)));
  const notes = ["An arrow points the better way."];
  if (headings.includes("In 2 levels ↑")) notes.push("“In 2 levels” is the gain once each branch is split again.");
  if (data.penalised) notes.push("Scores include the handicap of columns that offer many splits.");
  if (headings.includes("B_conv")) notes.push("B_conv counts pure branches over two levels, and B_diver all branches; the highest ratio wins.");
  return [make("table", "", head, ...rows), make("p", "muted small", notes.join(" "))];
}
