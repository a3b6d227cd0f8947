// The tree as a picture, from left to right. It carries its own styles, so that it can be saved.

const BOX_WIDTH = 230, BOX_HEIGHT = 66, COLUMN_WIDTH = 266, ROW_HEIGHT = 76, MARGIN = 12, LETTERS = 32;
// Browsers draw no canvas much larger.
const MOST_PIXELS = 1e8, LONGEST_SIDE = 16000;

const shortened = (text) => (text.length > LETTERS ? `${text.slice(0, LETTERS - 1)}…` : text);

function twoLines(text) {
  const space = text.length > LETTERS ? text.lastIndexOf(" ", LETTERS) : text.length;
  const cut = space > LETTERS / 3 || space === text.length ? space : LETTERS;
  return [text.slice(0, cut), shortened(text.slice(cut).trim())];
}

function boxOf(node, x, y, isCut) {
  const text = (line, content, fill) => drawn("text", { x: 8, y: line, fill }, content);
  const answer = hasClasses ? `${answerOf(node)} ${node.shares[0][2]}` : answerOf(node);
  let filled = 0;
  const bar = inBar(node).map(([place, share]) => {
    filled += share * BOX_WIDTH;
    return drawn("rect", { x: filled - share * BOX_WIDTH, y: BOX_HEIGHT - 8, width: share * BOX_WIDTH, height: 8, fill: data.colours[place] });
  });
  const box = drawn("g", { transform: `translate(${x} ${y})`, class: "box" },
    drawn("title", {}, testOf(node)),
    drawn("rect", { width: BOX_WIDTH, height: BOX_HEIGHT, fill: node.below ? "#fff" : "#f4f6f9", stroke: "#9aa6b5" }),
    ...twoLines(testOf(node)).map((line, place) => text(17 + 15 * place, line, "#1d2530")),
    text(50, shortened(`${answer}, ${counted(node.rows, "row")}${isCut ? " …" : ""}`), "#4a5563"),
    ...bar);
  box.onclick = () => goTo("tree", node);
  return box;
}

function drawDiagram() {
  const opened = heaviest(Number(byId("diagram-size").value)), listed = depthFirst((node) => opened.has(node));
  const shownUnder = (node) => (opened.has(node) ? node.children : []), tops = new Map();
  const ends = listed.filter((node) => !shownUnder(node).length);
  ends.forEach((node, place) => tops.set(node, MARGIN + place * ROW_HEIGHT));
  for (const node of [...listed].reverse()) {
    if (!tops.has(node)) tops.set(node, (tops.get(node.children[0]) + tops.get(node.children.at(-1))) / 2);
  }
  const left = (node) => MARGIN + node.depth * COLUMN_WIDTH, middle = (node) => tops.get(node) + BOX_HEIGHT / 2;
  const width = listed.reduce((most, node) => Math.max(most, left(node)), 0) + BOX_WIDTH + MARGIN;
  const height = ends.length * ROW_HEIGHT + MARGIN;
  const edges = listed.slice(1).map((node) =>
    `M${left(node.parent) + BOX_WIDTH} ${middle(node.parent)}h${(COLUMN_WIDTH - BOX_WIDTH) / 2}V${middle(node)}H${left(node)}`);
  const picture = drawn("svg", { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": "Helvetica, Arial, sans-serif", "font-size": 12 },
    drawn("rect", { width, height, fill: "#fff" }), drawn("path", { d: edges.join(""), fill: "none", stroke: "#9aa6b5" }));
  for (const node of listed) picture.append(boxOf(node, left(node), tops.get(node), node.below && !shownUnder(node).length));
  byId("picture").replaceChildren(picture);
  byId("picture").scrollTop = middle(root) - byId("picture").clientHeight / 2;
  byId("diagram-count").textContent = `${whole(listed.length)} of ${counted(root.below + 1, "node")}`;
}

function download(blob, name) {
  Object.assign(make("a"), { href: URL.createObjectURL(blob), download: name }).click();
}

const pictureFile = () => new Blob([new XMLSerializer().serializeToString(byId("picture").firstChild)], { type: "image/svg+xml" });

byId("diagram-size").onchange = drawDiagram;
byId("save-svg").onclick = () => download(pictureFile(), "tree.svg");
byId("save-png").onclick = async () => {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(pictureFile()) });
  await image.decode();
  const scale = Math.min(2, Math.sqrt(MOST_PIXELS / image.width / image.height), LONGEST_SIDE / Math.max(image.width, image.height));
  const canvas = Object.assign(make("canvas"), { width: image.width * scale, height: image.height * scale });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => download(blob, "tree.png"));
};
