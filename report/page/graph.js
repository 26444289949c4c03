// The nodes around one row: what it is computed from on the left, and what reads it on the right.

const GRAPH = { reach: 2, perColumn: 4, width: 168, height: 38, gapX: 30, gapY: 10, letters: 22 };

// A long name keeps its last whole parts, which tell it from its neighbours.
const shortened = (text) =>
  text.length > GRAPH.letters ? `…${text.slice(-GRAPH.letters).replace(/^[^./]*[./]|^./, "")}` : text;
const clipped = (text, room) => (text.length > room ? `${text.slice(0, room - 1)}…` : text);

// Columns of rows, going outwards along `direction`. The rows of the span get room first.
function columnsFrom(centre, direction, span) {
  const seen = new Set([centre]);
  const columns = [];
  for (let last = [centre]; columns.length < GRAPH.reach; ) {
    const near = new Set(last.flatMap((row) => report.rows[row][direction] ?? []));
    const rows = [...near].filter((row) => !seen.has(row));
    if (!rows.length) break;
    last = rows.sort((a, b) => span.has(b) - span.has(a)).slice(0, GRAPH.perColumn);
    last.forEach((row) => seen.add(row));
    columns.push({ rows: last, hidden: rows.length - last.length });
  }
  return columns;
}

function nodeOf(row, { x, y }, role) {
  const { label, op, text } = report.rows[row];
  const verdict = verdictAt(row);
  const operator = clipped(op.replace(/^(aten|onnx)\./, ""), GRAPH.letters + 1 - verdict.length);
  const open = () => choose(marks[row], row);
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    open();
    document.querySelector(".node.centre").focus();
  };
  return svg(
    "g",
    {
      class: `node ${marks[row]?.tone ?? "plain"} ${role}`,
      transform: `translate(${x} ${y})`,
      role: "button",
      tabindex: 0,
      onclick: open,
      onkeydown,
    },
    svg("title", {}, text),
    svg("rect", { width: GRAPH.width, height: GRAPH.height, rx: 6 }),
    svg("text", { class: "label", x: 9, y: 16 }, shortened(label ?? "")),
    svg("text", { x: 9, y: 30 }, verdict ? `${operator} · ${verdict}` : operator),
  );
}

// An edge that passes a column, or stays in one, goes along `lane`, below all the nodes.
function edgeOf(from, to, lane) {
  const [x1, y1] = [from.x + GRAPH.width, from.y + GRAPH.height / 2];
  const [x2, y2] = [to.x, to.y + GRAPH.height / 2];
  const bend = GRAPH.gapX / 2;
  const d =
    x2 - x1 === GRAPH.gapX
      ? `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}`
      : `M${x1} ${y1}h${bend / 2}V${lane}H${x2 - bend / 2}V${y2}H${x2}`;
  return svg("path", { class: "edge", d: `${d}m-5 -3l5 3l-5 3` });
}

function graphAround(centre, entry) {
  const span = new Set(entry?.tone === "finding" ? entry.rows : []);
  const columns = [
    ...columnsFrom(centre, "operands", span).reverse(),
    { rows: [centre] },
    ...columnsFrom(centre, "users", span),
  ];
  if (columns.length === 1) return undefined;
  const [pitchX, pitchY] = [GRAPH.width + GRAPH.gapX, GRAPH.height + GRAPH.gapY];
  const tallest = Math.max(...columns.map(({ rows }) => rows.length));
  const places = new Map();
  const notes = columns.map(({ rows, hidden }, i) => {
    const top = ((tallest - rows.length) * pitchY) / 2;
    rows.forEach((row, k) => places.set(row, { x: i * pitchX, y: top + k * pitchY }));
    return hidden && svg("text", { x: i * pitchX, y: tallest * pitchY + 10 }, `and ${hidden} more`);
  });
  const edges = [...places].map(([row, to]) =>
    report.rows[row].operands
      .filter((from) => places.has(from))
      .map((from) => edgeOf(places.get(from), to, tallest * pitchY - 2)),
  );
  const nodes = [...places].map(([row, place]) =>
    nodeOf(row, place, row === centre ? "centre" : verdictAt(row) === "suspect" ? "spanned" : ""),
  );
  const width = (2 * GRAPH.reach + 1) * pitchX - GRAPH.gapX;
  const { label } = report.rows[centre];
  const viewBox = `-10 -2 ${width + 20} ${tallest * pitchY + 14}`;
  return html(
    "figure",
    {},
    html("figcaption", {}, "Neighbourhood", quiet(label && `of %${label}`)),
    html("div", { class: "graph" }, svg("svg", { viewBox }, edges, nodes, notes)),
  );
}
